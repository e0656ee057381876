//! What has been reported of one kind, so that only differences are reported next.

use std::collections::BTreeMap;
use std::mem;

use serde_json::Value;
use tenon_model::{Change, Kind, Name, Object, ObjectName};

use super::sharing::Sharing;
use crate::live::raw::{name_of, uid_of};
use crate::reduce::reduce;

struct Entry {
    uid: Name,
    object: Object,
}

pub(super) struct Mirror {
    kind: Kind,
    known: BTreeMap<ObjectName, Entry>,
    /// A list that is not whole yet.
    listing: BTreeMap<ObjectName, Entry>,
    sharing: Sharing,
}

impl Mirror {
    pub fn new(kind: Kind) -> Self {
        Self { kind, known: BTreeMap::new(), listing: BTreeMap::new(), sharing: Sharing::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn put(&mut self, json: &Value) -> Vec<Change> {
        let Some((name, entry)) = self.read(json) else { return Vec::new() };
        let changes = self.differences(&name, self.known.get(&name), Some(&entry));
        self.known.insert(name, entry);
        changes
    }

    pub fn remove(&mut self, json: &Value) -> Vec<Change> {
        let name = name_of(json);
        let old = self.known.remove(&name);
        self.differences(&name, old.as_ref(), None)
    }

    pub fn begin_list(&mut self) {
        self.listing.clear();
    }

    pub fn list(&mut self, json: &Value) {
        let entry = self.read(json);
        self.listing.extend(entry);
    }

    /// Removals come last, so that a node whose pod was replaced never looks empty in between.
    pub fn end_list(&mut self) -> Vec<Change> {
        let mut old = mem::replace(&mut self.known, mem::take(&mut self.listing));
        let mut changes = Vec::new();
        for (name, entry) in &self.known {
            changes.extend(self.differences(name, old.remove(name).as_ref(), Some(entry)));
        }
        changes.extend(old.iter().flat_map(|(name, entry)| self.differences(name, Some(entry), None)));
        changes
    }

    fn differences(&self, name: &ObjectName, old: Option<&Entry>, new: Option<&Entry>) -> Vec<Change> {
        let same_uid = old.zip(new).is_some_and(|(old, new)| old.uid == new.uid);
        let [old, new] = [old, new].map(|entry| entry.map(|entry| &entry.object));
        let removed = old.filter(|_| !same_uid).map(|_| Change::Removed(self.kind, name.clone()));
        let put = new.filter(|_| !same_uid || old != new).cloned().map(Change::Put);
        removed.into_iter().chain(put).collect()
    }

    fn read(&mut self, json: &Value) -> Option<(ObjectName, Entry)> {
        let name = name_of(json);
        let log = |error: &_| tracing::error!(kind = %self.kind, %name, %error, "cannot read object");
        let mut object = reduce(self.kind, json).inspect_err(log).ok()?;
        self.sharing.share(&mut object);
        let (name, uid) = match &object {
            Object::Pod(pod) => (pod.name.clone(), pod.uid.clone()),
            _ => (name, uid_of(json).into()),
        };
        Some((name, Entry { uid, object }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(name: &str, uid: &str, cpu: &str) -> Value {
        json!({"metadata": {"name": name, "uid": uid}, "status": {"capacity": {"cpu": cpu}}})
    }

    fn summary(changes: Vec<Change>) -> Vec<String> {
        let sign = |change: &Change| if matches!(change, Change::Put(_)) { '+' } else { '-' };
        changes.iter().map(|change| format!("{}{}", sign(change), change.key().1)).collect()
    }

    #[test]
    fn a_heartbeat_is_no_change() {
        let mut mirror = Mirror::new(Kind::Node);
        let mut node = node("a", "1", "2");
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        assert_eq!(summary(mirror.put(&node)), ["+a"]);
        node["metadata"]["resourceVersion"] = "9".into();
        node["status"]["conditions"][0]["lastHeartbeatTime"] = "2026-01-01T00:00:00Z".into();
        assert_eq!(mirror.put(&node), []);
    }

    #[test]
    fn a_relist_gives_the_differences_of_its_last_attempt() {
        let mut mirror = Mirror::new(Kind::Node);
        for name in ["changed", "gone", "replaced", "same"] {
            mirror.put(&node(name, "1", "2"));
        }
        mirror.begin_list();
        mirror.list(&node("only-in-a-broken-list", "1", "2"));
        mirror.begin_list();
        for (name, uid, cpu) in [("changed", "1", "4"), ("new", "1", "2"), ("replaced", "2", "2"), ("same", "1", "2")] {
            mirror.list(&node(name, uid, cpu));
        }
        assert_eq!(summary(mirror.end_list()), ["+changed", "+new", "-replaced", "+replaced", "-gone"]);
    }

    #[test]
    fn odd_objects_do_not_stop_a_list() {
        let mut mirror = Mirror::new(Kind::Node);
        mirror.begin_list();
        for object in [json!(7), json!({"metadata": []}), node("a", "1", "plenty"), node("b", "1", "2")] {
            mirror.list(&object);
        }
        assert_eq!(summary(mirror.end_list()), ["+a", "+b"]);
    }
}
