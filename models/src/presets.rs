//! The machines that are built in.

macro_rules! presets {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

const PRESETS: &[(&str, &str)] = &presets![
    "polaris",
    "frontier",
    "perlmutter",
    "aurora",
    "lumi",
    "alps",
    "leonardo",
    "summit",
    "zaratan",
    "generic"
];

/// The names that [`Machine::load`](crate::Machine::load) knows.
pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

pub(crate) fn text(name: &str) -> Option<&'static str> {
    let preset = PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    preset.map(|(_, text)| *text)
}
