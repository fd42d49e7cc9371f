//! Reads the engine's sources, as rustfmt lays them out, and holds them to the layers in `lib.rs`.

use std::fs;
use std::path::Path;

/// The folders above those that `lib.rs` lists, lowest first.
const DRIVERS: [&str; 4] = ["conformance", "inspect", "driver", "sim"];
const LIB: &str = include_str!("../src/lib.rs");

/// A file that is not a test.
struct Source {
    /// Below `src`.
    path: String,
    text: String,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    fn module(&self) -> Vec<&str> {
        self.path.trim_end_matches(".rs").split('/').filter(|name| *name != "mod").collect()
    }

    /// Its lines without comments, up to a module of tests at its end.
    fn code(&self) -> impl Iterator<Item = &str> {
        let shipped = self.text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        shipped.lines().filter(|line| !line.trim_start().starts_with("//"))
    }

    /// Each path that starts with `crate` or `super`, from the root and up to any `{`.
    fn imports(&self) -> Vec<Vec<&str>> {
        let is_break = |one: char| !one.is_alphanumeric() && !"_:{".contains(one);
        let words = self.code().flat_map(|line| line.split(is_break));
        let paths = words.filter(|word| word.starts_with("crate::") || word.starts_with("super::"));
        paths
            .map(|path| {
                path.split("::").fold(self.module(), |mut module, name| {
                    match name {
                        "crate" => module.clear(),
                        "super" => _ = module.pop(),
                        name if module.is_empty() => module.push(home_of(name)),
                        name => module.push(name),
                    }
                    module
                })
            })
            .collect()
    }
}

/// The folder from which `lib.rs` exports `name`, or else `name` itself.
fn home_of(name: &str) -> &str {
    let exports = LIB.split("pub use ").skip(1).filter_map(|one| one.split_once("::"));
    let is_break = |one: char| !one.is_alphanumeric() && one != '_';
    let names = |list: &str| list.split(';').next().unwrap().split(is_break).any(|one| one == name);
    exports.filter(|(_, list)| names(list)).map(|(folder, _)| folder).next().unwrap_or(name)
}

fn sources() -> Vec<Source> {
    fn collect(root: &Path, folder: &Path, all: &mut Vec<Source>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.file_stem().is_some_and(|name| name == "tests") {
                continue;
            } else if path.is_dir() {
                collect(root, &path, all);
            } else if path.extension().is_some_and(|one| one == "rs") && folder != root {
                let name = path.strip_prefix(root).unwrap().to_str().unwrap();
                all.push(Source::new(name, &fs::read_to_string(&path).unwrap()));
            }
        }
    }
    let (root, mut all) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    collect(&root, &root, &mut all);
    assert!(all.iter().any(|source| source.path == "safety/voting.rs"));
    all
}

fn layer(folder: &str) -> Option<usize> {
    let (_, rest) = LIB.split_once("each imports only those before it:").unwrap();
    let listed = rest.split('.').next().unwrap().split('`').skip(1).step_by(2);
    listed.chain(DRIVERS).position(|one| one == folder)
}

/// A group such as `crate::{a, b}` names no one folder, so it counts as upward too.
fn upward_imports(source: &Source) -> Vec<String> {
    let own = layer(source.module()[0]).expect("lib.rs gives every folder its layer");
    let is_upward = |path: &Vec<&str>| layer(path[0]).is_none_or(|theirs| theirs > own);
    source.imports().into_iter().filter(is_upward).map(|path| path.join("::")).collect()
}

fn imports_of_other_parts(source: &Source) -> Vec<String> {
    let ["parts", own, ..] = source.module()[..] else { return Vec::new() };
    let is_foreign = |path: &Vec<&str>| match path[..] {
        ["parts", part, ..] => part != own && part != "common",
        ["parts"] | ["replica", ..] => true,
        _ => false,
    };
    source.imports().into_iter().filter(is_foreign).map(|path| path.join("::")).collect()
}

fn test_switches(source: &Source) -> Vec<String> {
    // The match arms of the simulator's signatures. Only a caller that asks for those reaches them.
    let is_stand_in = |line: &str| {
        source.path == "crypto/scheme.rs" && line == r#"#[cfg(any(test, feature = "sim"))]"#
    };
    let (mut function, mut switches) = (None, Vec::new());
    for line in source.code().filter(|line| !line.is_empty()) {
        let code = line.trim_start();
        let indent = line.len() - code.len();
        // A function ends at the first line that is no deeper and does not go on with its signature.
        function.take_if(|depth| indent <= *depth && !code.starts_with([')', '{', 'w']));
        let has = |word| code.split(|one: char| !one.is_alphanumeric()).any(|one| one == word);
        if function.is_none() && code.split(' ').any(|word| word == "fn") {
            function = Some(indent);
        }
        if function.is_some() && has("cfg") && has("test") && !is_stand_in(code) {
            switches.push(code.to_owned());
        }
    }
    switches
}

#[track_caller]
fn assert_none(find: fn(&Source) -> Vec<String>) {
    let describe = |source: &Source| -> Vec<_> {
        find(source).iter().map(|fault| format!("{}: {fault}", source.path)).collect()
    };
    let faults: Vec<_> = sources().iter().flat_map(describe).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_folder_imports_a_higher_layer() {
    let text = "use crate::types::Qc;\nuse super::super::io::Now;\nconst A: crate::Header = B;";
    assert_eq!(
        upward_imports(&Source::new("committee/spec.rs", text)),
        ["types::Qc", "io::Now", "types"]
    );
    assert_eq!(upward_imports(&Source::new("io/mod.rs", "use crate::{api, sim};")), ["{api"]);
    assert_none(upward_imports);
}

#[test]
fn no_part_imports_another_part_or_the_router() {
    let text = "use super::{a, b};\nuse super::super::health::H;\nuse crate::replica::R;";
    let found = imports_of_other_parts(&Source::new("parts/sync/state.rs", text));
    assert_eq!(found, ["parts::health::H", "replica::R"]);
    assert_none(imports_of_other_parts);
}

#[test]
fn no_function_behaves_differently_in_tests() {
    let text = "fn a(\n    b: B,\n) {\n    #[cfg(test)]\n    c();\n    cfg!(not(test))\n}\n\
                #[cfg(test)]\nmod tests;";
    let found = test_switches(&Source::new("safety/mod.rs", text));
    assert_eq!(found, ["#[cfg(test)]", "cfg!(not(test))"]);
    assert_none(test_switches);
}
