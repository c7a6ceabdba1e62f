//! A program in a pseudo-terminal, with its screen. The benchmark uses it too.

use std::{
    io::{Read, Write},
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

pub struct Terminal {
    pub child: Box<dyn Child + Send + Sync>,
    pub pty: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    /// The screen, and every byte that was sent to it.
    pub seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn start(command: &Command, columns: u16, rows: u16) -> Terminal {
        let pty = native_pty_system().openpty(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
        let mut built = CommandBuilder::new(command.get_program());
        built.args(command.get_args());
        built.env_clear();
        built.cwd(command.get_current_dir().unwrap());
        command.get_envs().for_each(|(name, value)| built.env(name, value.unwrap()));
        let (child, mut output) = (pty.slave.spawn_command(built).unwrap(), pty.master.try_clone_reader().unwrap());
        let seen = Arc::new(Mutex::new((
            vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
            Vec::new(),
        )));
        let (shared, mut bytes) = (seen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                let mut seen = shared.lock().unwrap();
                seen.0.process(&bytes[..count]);
                seen.1.extend(&bytes[..count]);
            }
        });
        Terminal { child, keyboard: pty.master.take_writer().unwrap(), pty: pty.master, seen }
    }

    pub fn send(&mut self, bytes: &str) -> &mut Terminal {
        self.keyboard.write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub fn size(&self) -> PtySize {
        self.pty.get_size().unwrap()
    }

    pub fn screen(&self) -> String {
        self.seen.lock().unwrap().0.screen().contents()
    }

    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Terminal {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !self.screen().contains(text) {
            assert!(Instant::now() < deadline, "{text:?} did not come at {:?}:\n{}", self.size(), self.screen());
            std::thread::sleep(Duration::from_micros(200));
        }
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(), signal).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::KILL);
            _ = self.child.wait();
        }
    }
}
