//! Lets the module link on macOS when Cargo builds it without maturin.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
