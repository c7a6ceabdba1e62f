//! A real mail server on the loopback, which keeps what it is sent.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use crate::{place::files_in, stopping::wait_for};

const PYTHON: &str = "/usr/bin/python3";

pub struct Mailbox {
    pub address: String,
    folder: tempfile::TempDir,
    server: Option<Child>,
}

impl Mailbox {
    /// It does not answer yet.
    pub fn new() -> Option<Mailbox> {
        if !Command::new(PYTHON).args(["-c", "import aiosmtpd"]).output().is_ok_and(|found| found.status.success()) {
            return crate::databases::lacking("aiosmtpd");
        }
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        Some(Mailbox { address, folder: tempfile::tempdir().unwrap(), server: None })
    }

    pub fn start(&mut self) {
        let arguments = ["-m", "aiosmtpd", "-n", "-l", &self.address, "-c", "aiosmtpd.handlers.Mailbox", "box"];
        self.server = Some(Command::new(PYTHON).args(arguments).current_dir(&self.folder).spawn().unwrap());
        wait_for("the mail server", || TcpStream::connect(&self.address).is_ok());
    }

    pub fn mails(&self) -> Vec<String> {
        files_in(&self.folder.path().join("box/new"))
            .into_values()
            .map(|bytes| String::from_utf8(bytes).unwrap())
            .collect()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.server.iter_mut().for_each(|server| _ = server.kill().and_then(|()| server.wait()));
    }
}
