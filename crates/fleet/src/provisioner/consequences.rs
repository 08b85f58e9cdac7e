//! What follows from a change to a provisioner's record, whoever makes it.

use plangate_base::Time;
use plangate_run::records::outbox::Message;

use super::Provisioner;

impl Provisioner {
    /// Returns the messages that must be written with the record.
    pub fn follow_change(&mut self, before: &Self, now: Time) -> Vec<Message> {
        let mut messages = Vec::from_iter(self.reschedule(before, now));
        messages.extend(self.schedule_warning(before.expires_at()));
        messages
    }
}
