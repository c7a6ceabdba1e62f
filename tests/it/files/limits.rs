//! Input beyond a limit is refused, by a process that could not hold it.

use std::{io::Write, process::Command};

use crate::place::{BINARY, Place, Ran, finish, in_checkout};

/// A packed file of `start` and then so many MiB of `filler`, which a copy must refuse in little memory.
#[track_caller]
fn refused(name: &str, start: &str, filler: &str, mebibytes: usize) -> Ran {
    let place = Place::with(&[]);
    let frame = zstd::encode_all(filler.repeat((1 << 20) / filler.len()).as_bytes(), 1).unwrap();
    std::fs::write(
        place.path(name),
        [zstd::encode_all(start.as_bytes(), 1).unwrap(), frame.repeat(mebibytes)].concat(),
    )
    .unwrap();
    measured(&place, name)
}

#[track_caller]
fn measured(place: &Place, name: &str) -> Ran {
    let script = "import resource, subprocess, sys\ncode = subprocess.call(sys.argv[1:])\n\
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)\nsys.exit(code)";
    let mut command = Command::new("python3");
    let ran = finish(
        command
            .args(["-c", script, BINARY, "copy", name, "out.csv"])
            .current_dir(place.path(""))
            .envs(place.environment()),
    );
    assert!(ran.out.trim().parse::<u32>().unwrap() < 300, "{name} took {} MB: {}", ran.out, ran.err);
    ran
}

#[test]
fn what_is_never_closed_is_refused_before_it_fills_the_memory() {
    refused("f.csv", "a,b\n1,\"", "x,y\n", 1024).is(1, "f.csv line 2: a quote opens in this row and is never closed");
    refused("f.json", "[{\"a\":\"", "x", 1024).is(1, "f.json line 1: a record is at most 64 MiB");
    refused("f.jsonl", "{\"a\":", "1", 1024).is(1, "f.jsonl line 1: a line is at most 64 MiB");
    refused("f.xml", "<r>\n<!--", "x", 1024).is(1, "f.xml line 2: a tag, text or comment is at most 64 MiB");
    refused("f.parquet", "PAR1", "x", 1024).is(1, "it unpacks to more than 64 MiB and 200 times its size");
}

#[test]
fn deep_nesting_is_refused() {
    refused("f.json", "[", "[", 1).is(1, "values nest at most 256 deep");
    refused("f.json", "", "{\"a\":", 1).is(1, "values nest at most 256 deep");
    refused("f.jsonl", &format!("{{\"a\":1}}\n{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000)), " ", 0)
        .is(1, "line 2: values nest at most 256 deep");
    refused("f.jsonl", &format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000)), " ", 0)
        .is(1, "line 1: values nest at most 256 deep");
    refused("f.xml", "", "<a>", 1).is(1, "elements nest at most 256 deep");
}

#[test]
fn bombs_are_refused() {
    let levels: String =
        (1..12).map(|level| format!("<!ENTITY e{level} '{}'>", format!("&e{};", level - 1).repeat(10))).collect();
    refused("f.xml", &format!("<!DOCTYPE r [<!ENTITY e0 'laugh'>{levels}]><r>&e11;</r>"), " ", 0)
        .is(1, "expands to more than 64 KiB");
    let start = format!("<!DOCTYPE r [<!ENTITY e '{}'>]><r", "x".repeat(60_000));
    refused("f.xml", &format!("{start}>"), "&e;", 1).is(1, "entities expand to more than 8 MiB");
    refused("f.xml", &format!("{start} a='{}'/>", "&e;".repeat(100_000)), " ", 0)
        .is(1, "entities expand to more than 8 MiB");
    let keys: String = (0..30_000).map(|key| format!("{{\"k{key}\":1}}\n")).collect();
    refused("f.jsonl", &keys, " ", 0).is(1, "line 20001: a table has at most 20000 columns");
    let place = Place::with(&[]);
    let mut book = zip::ZipWriter::new(std::fs::File::create(place.path("f.xlsx")).unwrap());
    book.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default().compression_level(Some(2)))
        .unwrap();
    (0..70).for_each(|_| book.write_all(&vec![b' '; 1 << 20]).unwrap());
    book.finish().unwrap();
    measured(&place, "f.xlsx").is(1, "it unpacks to more than 64 MiB");
}

#[test]
fn no_damage_to_a_file_makes_its_reader_panic_or_lose_count() {
    let mut random = fastrand::Rng::with_seed(20_270_104);
    for reader in ["delimited", "fixed", "json", "xml"] {
        let (seed, mut rows) = (std::fs::read(in_checkout(&format!("tests/fuzz/seeds/{reader}/first"))).unwrap(), 0);
        for _ in 0..1500 {
            let mut bytes = seed.clone();
            bytes[0] = random.u8(..);
            for _ in 0..random.usize(..4) {
                let [at, from] = [(); 2].map(|()| random.usize(1..bytes.len()));
                bytes.splice(
                    at..bytes.len().min(at + random.usize(..4)),
                    seed.iter().skip(from).take(random.usize(1..9)).copied(),
                );
            }
            rows += super::fuzzed::read(reader, &bytes).unwrap_or(0);
        }
        assert!(rows > 100, "{reader} read only {rows} rows");
    }
}
