//! The shell commands that the manual shows, run in order with bash and curl.

use std::fs;
use std::process::{Command, Stdio};

use crate::support::{Dir, free_ports};

/// Does what a reader does between the lines: waits for a node, and stops one that is in the way.
const READER: &str = r#"
exec 9<&0
stop() {
    for file in "$@"; do
        [ -f "$file" ] || continue
        kill "$(cat "$file")"
        until grep -q event=stopped "${file%pid}log"; do sleep 0.05; done
        rm "$file"
    done
}
# Only ever finds a node that was started here.
pgrep() {
    local home=${2#rota run --home }
    cat "process-${home//\//-}.pid"
}
eventually() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || { echo "gave up on $*" >&2; tail process-*.log >&2; exit 1; }
        sleep 0.05
    done
}
# Later lines of a status may name an epoch that has yet to begin.
shows() { [[ $("${@:2}" | sed -n 1p) == *"$1"* ]]; }
rota() {
    case "$*" in
    run*)
        local name=process-${3//\//-}
        stop "$name.pid"
        : > "$name.log"
        "$ROTA" "$@" --until-stdin-closes <&9 2>> "$name.log" &
        echo $! > "$name.pid"
        until grep -q event=listening "$name.log"; do kill -0 $! || { cat "$name.log" >&2; exit 1; }; sleep 0.05; done ;;
    *--follow*) "$ROTA" "$@" ;;
    testnet*--base-port* | init*) stop process-*.pid; "$ROTA" "$@" ;;
    testnet*) "$ROTA" "$@" --base-port "$PORT" ;;
    *) "$ROTA" "$@" ;;
    esac
}
curl() { command curl -sS --noproxy '*' --fail --retry 60 --retry-delay 1 --retry-all-errors "$@"; }
# The other hosts' entries. The committee is then one of this host alone.
touch oslo.toml quito.toml seoul.toml
"#;

/// The lines of a page's shell blocks, but for those that build or test.
fn commands(page: &str, port: u16) -> Vec<String> {
    let text = fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut text = text.replace("192.0.2.1:", "127.0.0.1:");
    for node in 0..5 {
        for base in [7000, 7100] {
            // With a mark, so that no port is replaced twice.
            text = text.replace(&(base + node).to_string(), &format!("<port {node}>"));
        }
    }
    (0..5).for_each(|node| {
        text = text.replace(&format!("<port {node}>"), &(port + node).to_string())
    });
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks.flat_map(str::lines).filter(|line| !line.trim_start().starts_with("cargo "));
    let expand = |line: &str| {
        assert!(!line.contains("192.0.2."), "only loopback may be dialled: {line}");
        let last = line.split_once("and likewise").map(|(_, nodes)| &nodes[nodes.len() - 1..]);
        let nodes = 0..=last.map_or(0, |last| last.parse().unwrap());
        let line = in_words(line.trim()).unwrap_or(line.into());
        nodes.map(|node| line.replace("node0", &format!("node{node}"))).collect::<Vec<_>>()
    };
    lines.flat_map(expand).collect()
}

/// The command for what a comment tells the reader to do.
fn in_words(line: &str) -> Option<String> {
    if let Some((command, rest)) = line.split_once("# until it shows \"") {
        return Some(format!("eventually shows '{}' {command}", rest.split_once('"')?.0));
    }
    match line.split([' ', ',', '.']).collect::<Vec<_>>()[..] {
        ["#", "Stop", node, ..] => Some(format!("stop process-net-{node}.pid")),
        ["#", "Wait", "until", node, "logs", event, ..] => {
            Some(format!("eventually grep -q event={event} process-net-{node}.log"))
        }
        _ => None,
    }
}

/// Gives what the commands printed.
fn follow(pages: &[&str]) -> String {
    let (dir, port) = (Dir::new(), free_ports(5));
    let script = pages.iter().flat_map(|page| commands(page, port)).collect::<Vec<_>>().join("\n");
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", &format!("{READER}{script}")]).current_dir(dir.path(""));
    bash.env("ROTA", env!("CARGO_BIN_EXE_rota"))
        .env("PORT", port.to_string())
        .env("HOME", dir.path(""));
    // The nodes end with this pipe, and so with the test.
    bash.env_remove("RUST_LOG")
        .stdin(Stdio::piped())
        .stdout(fs::File::create(dir.path("output")).unwrap());
    let mut process = dir.spawn(&mut bash);
    assert!(process.wait().success(), "{}\n{script}", process.stderr());
    dir.read("output")
}

#[test]
fn the_readme_stores_a_value_and_reads_it() {
    assert!(follow(&["README.md"]).contains("world"));
}

#[test]
fn the_operations_page_and_then_the_backup_page_can_be_followed() {
    assert!(follow(&["docs/operations.md", "docs/backup.md"]).contains("second from backup"));
}
