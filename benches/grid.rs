//! What the grid adds to each project: `cargo bench --bench grid --features grid`. It starts a Temporal server on loopback and
//! three workers, and runs the same jobs here and there.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::{
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let command = |program: &str, line: &str| {
        let mut command = Command::new(program);
        command.args(line.split(' ')).current_dir(&folder).env("TEMPORAL_ADDRESS", format!("127.0.0.1:{port}"));
        command.env("ROWSTEP_REPOSITORY", "repository.db").stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    let rowstep = |line: &str| command(env!("CARGO_BIN_EXE_rowstep"), line);
    let serve = format!("server start-dev --headless --ip 127.0.0.1 --port {port} --db-filename temporal.db");
    let _server = Process(command("temporal", &serve).spawn().unwrap());
    while !rowstep("engines").status().unwrap().success() {
        std::thread::sleep(Duration::from_millis(200));
    }
    let worker =
        |at| Process(rowstep(&format!("worker --name w{at} --slots 4 --repository w{at}.db")).spawn().unwrap());
    let _workers: Vec<_> = (0..3).map(worker).collect();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("in.csv", "n\n1\n");
    write(
        "p.toml",
        "[components]\nin = { kind = 'text-source', path = 'in.csv' }\nout = { kind = 'text-sink', input = 'in', path = '[REF.n].csv' }",
    );
    println!("| Job | Local | On the grid | More for each project | Its history |\n|---|---|---|---|---|");
    for (about, count, is_chain) in
        [("One project", 1, true), ("60 in a row", 60, true), ("60 side by side", 60, false)]
    {
        let step = |at: u32| {
            let after = if is_chain && at > 0 { format!(", after = 's{}'", at - 1) } else { String::new() };
            format!("s{at} = {{ kind = 'project', project = 'p.toml', params.n = {at}{after} }}\n")
        };
        write("j.toml", &format!("[steps]\n{}", (0..count).map(step).collect::<String>()));
        let [local, grid] = ["run j.toml", "run j.toml --grid"].map(|line| {
            let mut seconds = [(); 3].map(|()| {
                let began = Instant::now();
                assert!(rowstep(line).status().unwrap().success(), "{line}");
                began.elapsed().as_secs_f64()
            });
            seconds.sort_by(f64::total_cmp);
            seconds[1]
        });
        // The server's list of workflows lags behind them.
        std::thread::sleep(Duration::from_secs(2));
        let listed = command("temporal", "workflow list --limit 1 -o json").stdout(Stdio::piped()).output().unwrap();
        let last = &serde_json::from_slice::<serde_json::Value>(&listed.stdout).unwrap()[0];
        let each = |total: f64| total / f64::from(count);
        let [events, bytes] =
            ["historyLength", "historySizeBytes"].map(|key| each(last[key].as_str().unwrap().parse().unwrap()));
        let (more, kilobytes) = (each(grid - local) * 1e3, bytes / 1e3);
        println!("| {about} | {local:.2} s | {grid:.2} s | {more:.0} ms | {events:.0} events, {kilobytes:.0} kB |");
    }
}
