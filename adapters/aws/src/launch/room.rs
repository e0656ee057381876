//! What is left of each subnet's addresses and each reservation's instances, between readings.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lock;

/// With fewer addresses than this, a node could start next to no pods.
const FEWEST_ADDRESSES: i64 = 4;

#[derive(Default)]
struct Account {
    reported: i64,
    /// By launches since the report.
    spent: i64,
    /// By launches under way.
    held: i64,
}

/// By subnet id or reservation id.
#[derive(Default)]
pub(crate) struct Room(Mutex<BTreeMap<String, Account>>);

impl Room {
    pub fn report(&self, id: &str, free: i64) {
        let mut accounts = lock(&self.0);
        let account = accounts.entry(id.to_owned()).or_default();
        (account.reported, account.spent) = (free, 0);
    }

    pub fn left(&self, id: &str) -> i64 {
        lock(&self.0).get(id).map_or(0, |account| account.reported - account.spent)
    }

    /// As [`Self::left`], if every launch under way lands here.
    pub fn spare(&self, id: &str) -> i64 {
        lock(&self.0).get(id).map_or(0, |account| account.reported - account.spent - account.held)
    }

    /// By EC2's own count, since what a node will use is only a guess.
    pub fn is_out_of_addresses(&self, subnet: &str) -> bool {
        lock(&self.0).get(subnet).is_some_and(|account| account.reported < FEWEST_ADDRESSES)
    }

    pub fn hold(&self, amounts: BTreeMap<String, i64>) -> Hold<'_> {
        let mut accounts = lock(&self.0);
        amounts.iter().for_each(|(id, amount)| accounts.entry(id.clone()).or_default().held += amount);
        Hold { room: self, amounts }
    }
}

/// Gives back, when it is dropped, all that was not spent.
pub(crate) struct Hold<'a> {
    room: &'a Room,
    amounts: BTreeMap<String, i64>,
}

impl Hold<'_> {
    pub fn spend(&self, id: &str) {
        if let Some((account, amount)) = lock(&self.room.0).get_mut(id).zip(self.amounts.get(id)) {
            account.spent += amount;
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut accounts = lock(&self.room.0);
        self.amounts.iter().for_each(|(id, amount)| accounts.entry(id.clone()).or_default().held -= amount);
    }
}
