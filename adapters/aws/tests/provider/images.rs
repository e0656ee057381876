//! Which images an alias gives, when SSM has moved on or cannot be read.

use serde_json::json;

use crate::account::{fields, set};
use crate::rig::{Rig, isolated, wait_until};

fn images(rig: &Rig) -> Vec<String> {
    let mut ids: Vec<_> = rig.objects.class().reduced.status.images.iter().map(|it| it.id.to_string()).collect();
    ids.sort();
    ids
}

/// Starts a new provider, and waits until it has read the images often enough to drop one.
async fn restart_and_settle(rig: &mut Rig) {
    rig.start().await;
    let before = rig.server.calls("ssm:GetParameter").len();
    // A parameter that is not found is asked for at every reading.
    let readings = || {
        let calls = rig.server.calls("ssm:GetParameter");
        calls[before..].iter().filter(|call| call.json["Name"].as_str().unwrap().contains("/neuron/")).count()
    };
    wait_until("the alias is read five times", || readings() >= 5).await;
}

/// SSM has had `ami-2` for this many hours, and EC2 describes `ami-1` with these further fields.
fn publish(rig: &Rig, hours: i64, of_old: &'static [(&'static str, &'static str)]) {
    let modified = tenon_actors::now().0 / 1000 - hours * 3600;
    rig.script(move |call, _| {
        if call.is("ec2:DescribeImages") && call.filter("image-id")? == ["ami-1"] {
            let image = fields(&[("imageId", "ami-1"), ("architecture", "x86_64")]) + &fields(of_old);
            return Some(call.reply(&set("imagesSet", [image])));
        }
        let newest = json!({"Parameter": {"Value": "ami-2", "LastModifiedDate": modified}});
        call.json["Name"].as_str()?.contains("x86_64/standard").then(|| newest.into())
    });
}

#[test]
fn a_latest_alias_keeps_its_image_across_a_takeover_until_the_next_is_a_day_old() {
    isolated(async |mut rig| {
        rig.hurry();
        rig.start().await;
        rig.await_condition("Ready", "Ready").await;
        let found = rig.objects.class().json["status"].clone();
        for (hours, of_old, name, expected) in [
            (23, &[][..], "node-1.35-v20260101", "ami-1"),
            (25, &[][..], "node-1.35-v20260101", "ami-2"),
            (1, &[("deprecationTime", "2020-01-01T00:00:00.000Z")][..], "node-1.35-v20260101", "ami-2"),
            (1, &[][..], "node-1.34-v20260101", "ami-2"),
        ] {
            rig.stop().await;
            rig.objects.edit_class(|class| {
                class["status"] = found.clone();
                class["status"]["amis"][0]["name"] = name.into();
            });
            publish(&rig, hours, of_old);
            restart_and_settle(&mut rig).await;
            assert_eq!(images(&rig), [expected], "{hours} h, {of_old:?}, {name}");
        }
    });
}

#[test]
fn a_status_of_an_earlier_spec_holds_no_image() {
    isolated(async |mut rig| {
        rig.start().await;
        rig.await_condition("Ready", "Ready").await;
        rig.stop().await;
        publish(&rig, 1, &[]);
        rig.objects.edit_class(|class| class["metadata"]["generation"] = 2.into());
        rig.start().await;
        rig.await_condition("Ready", "Ready").await;
        assert_eq!(images(&rig), ["ami-2"]);
    });
}

#[test]
fn an_unreadable_variant_neither_fails_the_class_nor_loses_its_image() {
    isolated(async |mut rig| {
        rig.hurry();
        let deny = |rig: &Rig, part: &'static str| {
            rig.script(move |call, _| match call.json["Name"].as_str()? {
                name if name.contains(part) => Some(call.error(400, "AccessDeniedException")),
                name => name.contains("x86_64/nvidia").then(|| json!({"Parameter": {"Value": "ami-gpu"}}).into()),
            });
        };
        for unreadable in ["arm64/standard", "x86_64/nvidia"] {
            deny(&rig, unreadable);
            restart_and_settle(&mut rig).await;
            rig.await_condition("Ready", "Ready").await;
            assert_eq!(images(&rig), ["ami-1", "ami-gpu"]);
        }
        deny(&rig, "/");
        rig.start().await;
        assert!(rig.await_condition("AMIsReady", "AccessDenied").await.contains("ssm:GetParameter"));
    });
}
