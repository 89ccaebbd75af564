//! The commands in the manual. `UPDATE_DOCS=1 cargo test --test integration manual` writes their output into the pages.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::support::{PROGRAM, daemon::Daemon, isolated, kueuewatch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// ASCII's record separator, which the shell prints after each command.
const SEPARATOR: char = '\u{1e}';

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn all_pages() -> Vec<PathBuf> {
    ["", "docs", "docs/guides"].into_iter().flat_map(pages_in).collect()
}

/// Each line, with the language of the code block that it is in.
fn lines_of(page: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    page.lines().scan(None, |block, line| {
        let Some(language) = line.strip_prefix("```") else { return Some((*block, line)) };
        *block = block.is_none().then_some(language);
        Some((None, line))
    })
}

/// The page with what its `console` blocks print today. They run in one shell, in a folder that has `fixtures`.
fn with_fresh_output(page: &str) -> String {
    let commands = lines_of(page).filter(|(block, _)| *block == Some("console"));
    let commands = commands.filter_map(|(_, line)| line.strip_prefix("$ "));
    let step = |command| format!("{command}\nstatus=$?; printf '{SEPARATOR}'; (exit $status)\n");
    let script = format!("exec 2>&1\n{}", commands.map(step).collect::<String>());
    let folder = TempDir::new().unwrap();
    symlink(Path::new(ROOT).join("fixtures"), folder.path().join("fixtures")).unwrap();
    let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = isolated(Path::new("sh"));
    shell.args(["-c", &script]).current_dir(&folder).env("PATH", path).env("KUEUEWATCH_REDACT_KEY", "the manual");
    let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    let mut outputs = printed.split(SEPARATOR);
    let fresh = lines_of(page).map(|(block, line)| match block {
        Some("console") if line.starts_with("$ ") => format!("{line}\n{}", outputs.next().unwrap()),
        Some("console") => String::new(),
        _ => format!("{line}\n"),
    });
    fresh.collect()
}

#[test]
fn the_commands_print_what_the_pages_say() {
    for path in all_pages() {
        let page = fs::read_to_string(&path).unwrap();
        assert!(page.contains("```console") || !path.parent().unwrap().ends_with("guides"), "{path:?} shows no output");
        let fresh = with_fresh_output(&page);
        assert!(!fresh.lines().any(|line| line.starts_with("error: ") && !page.contains(line)), "{path:?}:\n{fresh}");
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &fresh).unwrap();
        } else if page != fresh {
            let (old, new) = page.lines().zip(fresh.lines()).find(|(old, new)| old != new).unwrap_or_default();
            panic!(
                "{path:?} says\n{old}\nand the program\n{new}\nRun UPDATE_DOCS=1 cargo test --test integration manual"
            );
        }
    }
}

/// The commands that need a cluster of one's own are in `sh` blocks. A replay needs none, and is started.
#[test]
fn the_program_takes_the_flags_of_the_other_commands_in_the_guides() {
    let pages = pages_in("docs/guides").into_iter().chain([Path::new(ROOT).join("README.md")]);
    let text: String = pages.map(|path| fs::read_to_string(path).unwrap().replace("\\\n", "")).collect();
    let lines = lines_of(&text).filter(|(block, line)| *block == Some("sh") && line.starts_with("kueuewatch "));
    let commands: Vec<_> =
        lines.map(|(_, line)| shlex::split(line.split(['|', '>']).next().unwrap()).unwrap()).collect();
    assert!(commands.len() > 5);
    for words in commands {
        let output = kueuewatch().args(&words[1..]).arg("--help").output().unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        if words.iter().any(|word| word == "--replay") {
            let daemon = Daemon::launch()
                .args(words[2..].iter().map(|word| word.replace("fixtures", &format!("{ROOT}/fixtures"))));
            assert!(daemon.start().text("/").contains("<title>kueuewatch"));
        }
    }
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = vec![];
    for path in all_pages() {
        let page = fs::read_to_string(&path).unwrap();
        let prose = lines_of(&page).filter(|(block, _)| block.is_none());
        let targets = prose.flat_map(|(_, line)| line.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, name) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_it =
                |line: &str| line.starts_with('#') && anchor(line) == name || line.contains(&format!("id=\"{name}\""));
            if !file.exists() || !name.is_empty() && !fs::read_to_string(file).unwrap().lines().any(is_it) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
