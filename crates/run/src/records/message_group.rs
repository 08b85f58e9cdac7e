//! The messages of one group are delivered one at a time, as in a FIFO queue of SQS. So one dispatcher at a time works
//! on a branch, a pipeline or a pull request.
//!
//! A group is taken and given back in the same commits as its message, and so for exactly as long.

use plangate_base::{Digest, Span, Time};
use serde::{Deserialize, Serialize};

use super::outbox::Message;

/// A message that waits is called when its turn comes. It is due again after this long, in case that call is lost.
const WAIT: Span = Span::seconds(30);
/// Any more wait to be due again.
const MOST_WAITING: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageGroup {
    pub name: String,
    /// The id of the message that is being delivered, and when that try is over at the latest.
    pub taken: Option<(String, Time)>,
    pub waiting: Vec<Waiting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    id: String,
    /// Its key in the outbox.
    key: String,
    kind: Digest,
}

/// What becomes of a message that is due.
#[derive(Debug, PartialEq)]
pub enum Turn {
    /// It is tried now, and kept in this form meanwhile.
    Now(Message),
    /// It is kept in this form until its turn.
    Later(Message),
    /// Another that waits does the same.
    Needless,
}

impl MessageGroup {
    pub fn new(name: String) -> Self {
        Self {
            name,
            taken: None,
            waiting: Vec::new(),
        }
    }

    pub fn admit(&mut self, message: &Message, now: Time) -> Turn {
        self.waiting.retain(|other| other.id != message.id);
        if self.taken.as_ref().is_none_or(|(_, until)| *until <= now) {
            let taken = message.taken(now);
            self.taken = Some((taken.id.clone(), taken.at));
            return Turn::Now(taken);
        }
        let kind = Digest::of(format!("{:?}", message.kind));
        if self.waiting.iter().any(|other| other.kind == kind) {
            return Turn::Needless;
        }
        let later = Message {
            at: now + WAIT,
            ..message.clone()
        };
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push(Waiting {
                id: later.id.clone(),
                key: later.sort_key(),
                kind,
            });
        }
        Turn::Later(later)
    }

    /// Ends the try of `message`. Returns the key of the message whose turn it is then.
    pub fn release(&mut self, message: &Message) -> Option<String> {
        self.taken
            .take_if(|(id, until)| *id == message.id && *until == message.at)?;
        (!self.waiting.is_empty()).then(|| self.waiting.remove(0).key)
    }

    pub fn is_idle(&self) -> bool {
        self.taken.is_none() && self.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::outbox::{LIFE, MessageKind};

    const START: Time = Time(jiff::Timestamp::UNIX_EPOCH);

    fn message(cause: &str, run: &str) -> Message {
        Message::new(cause, START, MessageKind::IndexRun(run.parse().unwrap()))
    }

    #[test]
    fn messages_take_turns_in_order_and_one_that_waits_stands_for_its_like() {
        let mut group = MessageGroup::new("group".to_owned());
        let Turn::Now(first) = group.admit(&message("1", "a"), START) else {
            panic!("the group is free")
        };
        // The one that is being delivered may have read the records already.
        let Turn::Later(second) = group.admit(&message("2", "a"), START) else {
            panic!("the group is taken")
        };
        assert_eq!(group.admit(&message("3", "a"), START), Turn::Needless);
        assert!(matches!(
            group.admit(&message("4", "b"), START),
            Turn::Later(_)
        ));
        assert_eq!(
            (second.tries, group.release(&first)),
            (0, Some(second.sort_key()))
        );
        assert!(matches!(group.admit(&second, START), Turn::Now(_)));
    }

    #[test]
    fn a_try_that_never_ends_frees_its_group_when_its_message_is_due_again() {
        let mut group = MessageGroup::new("group".to_owned());
        let Turn::Now(lost) = group.admit(&message("1", "a"), START) else {
            panic!("the group is free")
        };
        assert!(matches!(
            group.admit(&message("2", "b"), START + LIFE),
            Turn::Now(_)
        ));
        assert_eq!(group.release(&lost), None);
        assert!(!group.is_idle());
    }
}
