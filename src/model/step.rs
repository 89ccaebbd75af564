//! The steps of a remedy, and the text that is made of them.

use serde::{Deserialize, Serialize};

/// What stands before an action's command in a remedy's text.
pub const ACTION_PREFIX: &str = "#     ";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub kind: StepKind,
    /// Fixed text, which names nothing in the cluster. So is `destroys`.
    pub purpose: String,
    /// One line of shell. `None` for advice, and for an action that must be done by hand.
    pub command: Option<String>,
    /// All that an action destroys, to follow the words "It destroys". `None` if there is nothing.
    pub destroys: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    /// It only reads.
    Check,
    /// It changes the cluster.
    Action,
    #[default]
    #[serde(other)]
    Advice,
}

/// The steps as lines of shell. Only the checks run if it is pasted: the actions are commented out.
pub fn remedy_text(steps: &[Step]) -> String {
    let mut lines = vec![];
    let mut was_explained = false;
    for Step { kind, purpose, command, destroys } in steps {
        match (kind, command) {
            (StepKind::Action, Some(command)) => {
                if !std::mem::replace(&mut was_explained, true) {
                    lines.extend(["#".into(), "# Actions are commented out. Read the checks, then copy one.".into()]);
                }
                lines.push(format!("# {purpose}"));
                lines.push(format!("# It destroys {}.", destroys.as_deref().unwrap_or("nothing")));
                lines.push(format!("{ACTION_PREFIX}{command}"));
            }
            _ => {
                lines.push(format!("# {purpose}"));
                lines.extend(command.clone());
            }
        }
    }
    lines.join("\n")
}
