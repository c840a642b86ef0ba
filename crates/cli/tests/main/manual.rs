//! The commands that the README and the manual show.

use super::Dir;

const PAGES: [&str; 2] =
    [include_str!("../../../../README.md"), include_str!("../../../../docs/command-line.md")];

#[test]
fn every_command_in_the_manual_runs() {
    let dir = Dir::with(&[]);
    std::fs::create_dir(dir.path("examples")).unwrap();
    dir.write("examples/sales.csv", include_str!("../../../../examples/sales.csv"));
    for page in PAGES {
        let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let calls: Vec<&str> = blocks
            .flat_map(str::lines)
            .filter_map(|line| {
                line.strip_prefix("ksgd ")
                    .or(line.strip_prefix("cargo run --release -p ksgd-cli -- "))
            })
            .filter_map(|call| call.split('#').next())
            .collect();
        assert!(!calls.is_empty());
        let printed: String = calls.iter().map(|call| dir.ok(call)).collect();
        let shown = page.split("```text\n").skip(1).filter_map(|rest| rest.split("...").next());
        shown.flat_map(str::lines).for_each(|line| assert!(printed.contains(line), "{line}"));
    }
}
