//! What one user can have of another's.

use rowstep::repository::Repository;

use super::{added, job};
use crate::place::{Place, Ran, files_in, finish};

const PASSWORD: &str = "long enough";

fn by(place: &Place, user: &str, arguments: &[&str]) -> Ran {
    let given = [("ROWSTEP_USER", user), ("ROWSTEP_PASSWORD", PASSWORD), ("ROWSTEP_NEW_PASSWORD", PASSWORD)];
    finish(place.command(arguments).envs(given))
}

/// Ann of `north` has one of everything, each with `hers` in its name or text, and Bob is of `south`.
fn shared() -> Place {
    let place = job("name = 'hers-job'", "a = { kind = 'project', project = 'hers', params.n = 1 }");
    place.write("add.toml", &format!("name = 'hers'\n{}", super::ADD));
    Repository::open(&place.site()).unwrap().add_secret("hers-key", "hers-value").unwrap();
    for command in [
        "import add.toml j.toml",
        "run hers-job",
        "connection add hers-db sqlite:t.db",
        "env set hers-env",
        "template new hers-move sqlite:t.db sqlite:hers-copy.db",
        "schedule add hers-job --when startup",
        "client add north ann",
        "client add south bob",
    ] {
        by(&place, "ann", &command.split(' ').collect::<Vec<_>>()).is(0, "");
    }
    place
}

#[test]
fn another_client_gets_nothing_by_any_command() {
    let place = shared();
    let repository = place.site().repository.display().to_string();
    let reading =
        |settings: &str| format!("{settings}\ncomponents.out = {{ kind = 'text-sink', input = 'in', path = '-' }}");
    let source = |connection: &str| {
        format!(
            "components.in = {{ kind = 'db-source', connection = '{connection}', query = 'SELECT name FROM sqlite_schema' }}"
        )
    };
    place.write("secret.toml", &reading(&format!("params.p.secret = 'hers-key'\n{}", source("sqlite:t.db"))));
    place.write("named.toml", &reading(&source("hers-db")));
    place.write("direct.toml", &reading(&source(&format!("sqlite:{repository}"))));
    let lists = [
        "list",
        "runs",
        "log --level debug",
        "schedule list",
        "connection list",
        "env list",
        "template list",
        "user list",
        "scheduler --once",
    ];
    let views = rowstep::repository::VIEWS.map(|view| format!("history SELECT/**/*/**/FROM/**/{view}"));
    for command in lists.into_iter().chain(views.iter().map(String::as_str)) {
        let ran = by(&place, "bob", &command.split(' ').collect::<Vec<_>>());
        assert!(
            ran.code == 0 && !["hers", "ann"].iter().any(|word| format!("{}{}", ran.out, ran.err).contains(word)),
            "{command}: {}{}",
            ran.out,
            ran.err
        );
    }
    // This comes before his own failed runs put the names that he has tried on his record.
    by(&place, "bob", &["backup", "bobs.db"]).is(0, "");
    assert!(!String::from_utf8_lossy(&place.files()["bobs.db"]).contains("hers"));
    for command in [
        "hers",
        "run hers",
        "run hers-job --resume",
        "run j.toml",
        "check hers",
        "export hers",
        "publish hers",
        "marks hers",
        "transfer hers other.db",
        "runs --show 1",
        "runs --show 2",
        "log --run 1",
        "cancel 1",
        "run secret.toml",
        "run named.toml",
        "run direct.toml",
        "query hers-db SELECT/**/*/**/FROM/**/t",
        "copy hers-db out.db",
        "connection test hers-db",
        "connection remove hers-db",
        "env remove hers-env",
        "--env hers-env list",
        "template show hers-move",
        "template build hers-move",
        "schedule show hers-job",
        "schedule run hers-job",
        "schedule edit hers-job --paused yes",
        "schedule terminate hers-job",
        "schedule remove hers-job",
        "schedule add hers --when startup",
        "user password ann",
        "user remove ann",
        "user rights ann own",
        "client add west eve",
        "client off",
        &format!("query sqlite:{repository} SELECT/**/*/**/FROM/**/projects"),
        &format!("copy sqlite:{repository} out.db"),
    ] {
        let ran = by(&place, "bob", &command.split(' ').collect::<Vec<_>>());
        assert!(
            [1, 2].contains(&ran.code) && ran.out.is_empty() && !ran.err.contains("Usage"),
            "{command}: {}{}",
            ran.out,
            ran.err
        );
    }
    assert_eq!(added(&place), "1");
    for command in [
        "run hers-job",
        "run secret.toml",
        "run named.toml",
        "schedule run hers-job",
        "template show hers-move",
        "--env hers-env list",
    ] {
        by(&place, "ann", &command.split(' ').collect::<Vec<_>>()).is(0, "");
    }
}

#[test]
fn a_user_has_their_own_or_all_and_passwords_are_only_hashes() {
    let place = shared();
    place.rowstep(&["list"]).is(2, "it has accounts");
    finish(place.command(&["--user", "ann", "list"]).env("ROWSTEP_PASSWORD", "a wrong one")).is(2, "is wrong");
    by(&place, "ann", &["user", "add", "cy"]).is(0, "");
    by(&place, "cy", &["run", "hers"]).is(2, "no project");
    by(&place, "cy", &["user", "rights", "cy", "admin"]).is(2, "only an administrator");
    by(&place, "ann", &["user", "rights", "cy", "all"]).is(0, "");
    by(&place, "cy.north", &["login"]).is(0, "Logged on");
    place.rowstep(&["run", "hers"]).is(0, "");
    by(&place, "ann", &["user", "password", "cy"]).is(0, "");
    place.rowstep(&["run", "hers"]).is(2, "it has accounts");
    let stored = String::from_utf8_lossy(
        &files_in(&place.home.path().join("rowstep")).into_values().flatten().collect::<Vec<_>>(),
    )
    .into_owned();
    assert!(stored.contains("$argon2id$") && !stored.contains(PASSWORD));
}
