//! The answers of `why` as text.

use std::io::{self, Write};

use super::text::{BOLD, DIM, plain, write_remedy};
use crate::model::{Answer, State};

pub fn write_sentences(out: &mut impl Write, answer: &Answer) -> io::Result<()> {
    for (index, sentence) in answer.sentences.iter().enumerate() {
        let style = if index == 0 { BOLD } else { anstyle::Style::new() };
        writeln!(out, "{style}{}{style:#}", plain(sentence))?;
    }
    Ok(())
}

pub fn write(out: &mut impl Write, answers: &[Answer]) -> io::Result<()> {
    for (index, answer) in answers.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        if answers.iter().any(|other| other.cluster != answer.cluster) {
            writeln!(out, "{DIM}Cluster {}{DIM:#}", plain(&answer.cluster))?;
        }
        write_sentences(out, answer)?;
        let is_referred_to = |id: &str| answer.sentences.iter().any(|sentence| sentence.contains(id));
        for finding in answer.findings.iter().filter(|found| found.state != State::Pending && is_referred_to(&found.id))
        {
            write_remedy(out, finding)?;
        }
    }
    Ok(())
}
