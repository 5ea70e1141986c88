//! The presets against what their sites publish.

use halocast_models::{Machine, preset_names};

#[test]
fn presets_survive_being_written() {
    for name in preset_names() {
        let machine = Machine::load(name).unwrap();
        assert_eq!(
            Machine::from_toml(&machine.to_toml(), "copy.toml").unwrap(),
            machine
        );
    }
}
