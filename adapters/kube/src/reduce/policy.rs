//! NodePolicies.

use tenon_model::{Block, Bound, Name, Operator, Placement, Policy, PolicyScope, keys, parse_units};

use super::field::{Field, listed};
use super::spelling::resembling;
use super::syntax::{self, NUMERIC_DETAILS, TEXT_DETAILS, among};
use super::{disruption, meta, overlay, pool, selector};

const SPEC_FIELDS: &str = "nodePools nodePoolSelector blockList globalBlockList autoscaling placement limits \
    perNodeHourlyCost maxSpotShare disruption";
const BOUNDS: [(&str, Operator); 4] =
    [("gt", Operator::Gt), ("gte", Operator::Gte), ("lt", Operator::Lt), ("lte", Operator::Lte)];
const MIB: i64 = 1 << 20;

pub fn policy(object: Field<'_>) -> Policy {
    let spec = object.get("spec").only(SPEC_FIELDS);
    // First, since it looks at the faults so far.
    let scope = scope(spec);
    let autoscaling = spec.get("autoscaling").only("minReplicas maxReplicas");
    let min_replicas = autoscaling.get("minReplicas").count();
    let max_replicas = autoscaling.get("maxReplicas").integer(1, i32::MAX.into());
    if let Some((least, most)) = min_replicas.zip(max_replicas) {
        let message = format_args!("must be at least minReplicas, which is {least}, not {most}");
        autoscaling.get("maxReplicas").check(most >= least, message);
    }
    Policy {
        meta: meta::meta(object),
        scope,
        blocks: blocks(spec, "blockList"),
        global_blocks: blocks(spec, "globalBlockList"),
        min_replicas,
        max_replicas,
        placement: spec.get("placement").one_of(&[("scheduler", Placement::Scheduler), ("bind", Placement::Bind)]),
        limits: pool::limits(spec.get("limits")),
        per_node_hourly_cost: overlay::dollars(spec.get("perNodeHourlyCost")).unwrap_or_default(),
        max_spot_share: share(spec.get("maxSpotShare")),
        disruption: disruption::rules(spec.get("disruption")),
        conditions: meta::conditions(object),
        invalid: object.first_fault(),
    }
}

/// A slip must not widen a policy to pools that it was not meant for, where its blocks would drift every node.
fn scope(spec: Field<'_>) -> PolicyScope {
    let (names, by_label) = (spec.get("nodePools"), spec.get("nodePoolSelector"));
    by_label.check(!(names.is_set() && by_label.is_set()), "excludes nodePools");
    if names.is_set() {
        return PolicyScope::Named(names.names());
    }
    let selector = selector::label_selector(by_label.only("matchLabels matchExpressions"));
    if spec.first_fault().is_some() {
        return PolicyScope::Named(Vec::new());
    }
    selector.map_or(PolicyScope::EveryPool, PolicyScope::Selected)
}

fn share(field: Field<'_>) -> Option<u32> {
    let percent = field.scalar()?.strip_suffix('%').and_then(|percent| percent.parse().ok());
    field.accept(percent.filter(|it| (1..=100).contains(it)).ok_or("must be a whole percentage from 1% to 100%"))
}

/// What the values of a label are.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Text,
    Size,
    Number,
    Mebibytes,
    /// A label of the user's own.
    Unknown,
}

fn blocks(spec: Field<'_>, list: &str) -> Vec<Block> {
    let read = |(name, rule): (&str, Field<'_>)| {
        let (key, scale) = label(name, rule)?;
        let mut block = Block { field: format!("{list}.{name}").into(), key, values: Vec::new(), bounds: Vec::new() };
        match rule.value() {
            Some(value) if value.is_array() => {
                block.values.extend(rule.items().filter_map(|it| listed_value(it, scale)))
            }
            Some(value) if value.is_object() => {
                rule.only("gt gte lt lte");
                block.bounds.extend(BOUNDS.iter().filter_map(|(key, operator)| bound(rule.get(key), *operator, scale)));
            }
            _ => rule.fail("must be a list of values, or a map with any of gt, gte, lt and lte"),
        }
        Some(block)
    };
    spec.get(list).entries().filter_map(read).collect()
}

fn label(name: &str, rule: Field<'_>) -> Option<(Name, Scale)> {
    let detail = name.strip_prefix(keys::INSTANCE_PREFIX).unwrap_or(name);
    let scale = match detail {
        "type" => return Some((keys::INSTANCE_TYPE.into(), Scale::Text)),
        "size" => Scale::Size,
        "memory" | "gpu-memory" => Scale::Mebibytes,
        _ if among(NUMERIC_DETAILS, detail) => Scale::Number,
        _ if among(TEXT_DETAILS, detail) => Scale::Text,
        _ if name.contains('/') => {
            syntax::check_key(rule, name);
            syntax::check_provider_key(rule, name);
            let key = keys::canonical(name);
            let textual = [keys::INSTANCE_TYPE, keys::ZONE, keys::ZONE_ID, keys::REGION, keys::ARCH, keys::OS];
            let textual = textual.contains(&key) || key.starts_with("karpenter.");
            return Some((key.into(), if textual { Scale::Text } else { Scale::Unknown }));
        }
        _ => {
            match resembling(name, syntax::details().chain(["type"])) {
                Some(meant) => rule.fail(format_args!("unknown key; did you mean {meant}?")),
                None => rule.fail(format_args!(
                    "unknown key; use a whole label key or one of type, {}, {}",
                    listed(TEXT_DETAILS),
                    listed(NUMERIC_DETAILS)
                )),
            }
            return None;
        }
    };
    Some((format!("{}{detail}", keys::INSTANCE_PREFIX).into(), scale))
}

fn listed_value(field: Field<'_>, scale: Scale) -> Option<Name> {
    let flag = field.required().value()?.as_bool().map(|flag| flag.to_string());
    let text = flag.or_else(|| field.scalar())?;
    match scale {
        Scale::Number | Scale::Mebibytes => {
            let (down, up) = number(field, &text, scale)?;
            field.accept((down == up).then(|| down.to_string().into()).ok_or("is not a whole number of MiB"))
        }
        Scale::Size if text != "metal" => size(field, text),
        _ => Some(text.into()),
    }
}

fn bound(field: Field<'_>, operator: Operator, scale: Scale) -> Option<Bound> {
    let text = field.scalar()?;
    let value = match scale {
        Scale::Text => field.accept(Err("bounds work only on size and on numeric labels; list the values instead"))?,
        Scale::Size => size(field, text)?,
        _ => {
            let (down, up) = number(field, &text, scale)?;
            // Labels are whole numbers, so this rounding blocks exactly what the fraction would.
            if matches!(operator, Operator::Gt | Operator::Lte) { down } else { up }.to_string().into()
        }
    };
    Some(Bound { operator, value })
}

/// In the label's unit, rounded down and up.
fn number(field: Field<'_>, text: &str, scale: Scale) -> Option<(i64, i64)> {
    if scale == Scale::Mebibytes && text.ends_with(|c: char| c.is_ascii_alphabetic()) {
        let bytes = field.accept(parse_units(text))?;
        return Some((bytes / MIB, bytes / MIB + i64::from(bytes % MIB != 0)));
    }
    let number = text.parse::<i64>().ok().filter(|number| *number >= 0).map(|number| (number, number));
    field.accept(number.ok_or_else(|| format!("{text:?} is not a whole number, 0 or more")))
}

fn size(field: Field<'_>, text: String) -> Option<Name> {
    let multiple = text.strip_suffix("xlarge").or_else(|| text.strip_prefix("metal-")?.strip_suffix("xl"));
    let valid = among("nano micro small medium large xlarge", &text)
        || multiple.is_some_and(|multiple| multiple.parse::<u16>().is_ok_and(|multiple| multiple > 0));
    field.check(valid, format_args!("{text:?} is not a size such as medium, xlarge, 16xlarge or metal-24xl"));
    valid.then(|| text.into())
}
