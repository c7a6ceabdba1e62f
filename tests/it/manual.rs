//! The examples of the manual. `UPDATE_DOCS=1 cargo test page` writes the output of its `console` blocks anew.

use std::process::Command;

use rowstep::{
    engine::flaws,
    model::{Problem, Project},
};

use crate::{
    databases::lacking,
    place::{Place, finish, in_checkout},
    reference::hold,
};

fn pages() -> Vec<(String, String)> {
    let docs =
        in_checkout("docs").read_dir().unwrap().map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    docs.chain(["README.md".into()]).map(|page| (std::fs::read_to_string(in_checkout(&page)).unwrap(), page)).collect()
}

fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

#[test]
fn every_page_shows_what_its_commands_print() {
    for (text, page) in pages().into_iter().filter(|(text, _)| text.contains("```console")) {
        let (place, mut made) = (Place::copy_of(&in_checkout("samples")), text.clone());
        place.write("cheaper.toml", &place.read("comparing.toml").replace(">= 200", ">= 199"));
        for block in blocks(&text, "console") {
            let shown = block.lines().filter_map(|line| line.strip_prefix("$ rowstep ")).map(|line| {
                let words = shlex::split(line).unwrap();
                let (mut output, both) = std::io::pipe().unwrap();
                let mut command = place.command(&words.iter().map(String::as_str).collect::<Vec<_>>());
                command.stdout(both.try_clone().unwrap()).stderr(both).status().unwrap();
                drop(command);
                format!("$ rowstep {line}\n{}", std::io::read_to_string(&mut output).unwrap())
            });
            made = made.replace(block, &shown.collect::<String>());
        }
        hold(&page, &made);
    }
}

#[test]
fn every_command_of_the_manual_has_options_that_exist() {
    let mut count = 0;
    for (text, page) in pages() {
        for line in
            blocks(&text, "sh").concat().replace("\\\n", " ").lines().filter(|line| line.starts_with("rowstep "))
        {
            let words =
                shlex::split(line).unwrap().into_iter().take_while(|word| !["|", ">", "<", "&&"].contains(&&**word));
            rowstep::cli::grammar()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{page}: {line}: {error}"));
            count += 1;
        }
    }
    assert!(count > 20, "{count}");
}

#[test]
fn every_project_of_the_manual_has_properties_that_exist() {
    let mut count = 0;
    for (text, page) in pages() {
        for block in blocks(&text, "toml")
            .into_iter()
            .filter(|block| block.contains("[components.") || block.contains("[steps."))
        {
            let mut problems = flaws(&Project::parse(block).unwrap_or_else(|problem| panic!("{page}: {problem}"))).0;
            // An excerpt leaves out some components, or the start of one.
            let is_partial = |problem: &Problem| problem.keys == ["kind"] && problem.message.starts_with("is missing");
            problems.retain(|problem| !problem.message.starts_with("there is no ") && !is_partial(problem));
            assert!(problems.is_empty(), "{page}: {problems:?}");
            count += 1;
        }
    }
    assert!(count > 8, "{count}");
}

#[test]
fn every_link_of_the_manual_leads_to_a_page_and_a_heading() {
    for (text, page) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| link.contains(".md") || link.starts_with('#')) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { in_checkout(&page) } else { in_checkout(&page).with_file_name(file) };
            let there = std::fs::read_to_string(path).unwrap_or_else(|_| panic!("{page}: {link}"));
            let anchor = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .split("](")
                    .next()
                    .unwrap()
                    .to_lowercase()
                    .replace(['`', ',', '['], "")
                    .replace(' ', "-")
            };
            assert!(
                heading.is_empty() || there.lines().any(|line| line.starts_with('#') && anchor(line) == heading),
                "{page}: {link}"
            );
        }
    }
}

#[test]
fn the_schema_takes_every_sample_and_no_misspelt_property() {
    let script = "import glob, json, jsonschema, tomllib
schema = jsonschema.Draft7Validator(json.load(open('schema.json')))
schema.check_schema(schema.schema)
for name in sorted(glob.glob('*.toml')):
    if not schema.is_valid(json.loads(json.dumps(tomllib.load(open(name, 'rb')), default=str))): print(name)";
    let place = Place::copy_of(&in_checkout("samples"));
    place.write("schema.json", &place.rowstep(&["schema"]).out);
    place.write("a.toml", &place.read("lookups.toml").replace("take =", "tkae ="));
    place.write("b.toml", &place.read("nightly.toml").replace("kind = \"project\"", "kind = \"projcet\""));
    let ran = finish(Command::new("/usr/bin/python3").args(["-c", script]).current_dir(place.path("")));
    match ran.err.contains("ModuleNotFoundError") {
        true => _ = lacking::<()>("python3-jsonschema"),
        false => assert_eq!(ran.out, "a.toml\nb.toml\n", "{}", ran.err),
    }
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let place = Place::with(&[]);
    place.write("complete.sh", &place.rowstep(&["completions", "bash"]).out);
    let script =
        ". ./complete.sh; COMP_WORDS=(rowstep run --dr); COMP_CWORD=2; _rowstep rowstep --dr run; echo $COMPREPLY";
    assert_eq!(finish(Command::new("bash").args(["-c", script]).current_dir(place.path(""))).out, "--dry-run\n");
    assert!(place.rowstep(&["man"]).out.contains("rowstep\\-why(1)"));
    place.rowstep(&["man", "pages"]).is(0, "Wrote");
    assert!(place.read("pages/rowstep-run.1").contains("dry\\-run"));
}
