//! A file that is written beside its target and takes its place only when the run commits.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, BufWriter, Seek, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tempfile::TempPath;

use super::packing::{Packer, Packing};
use crate::flow::{Error, Rename, Store};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Landing {
    /// What a user calls a sink's target.
    pub(super) name: String,
    pub(super) store: Store,
    file: BufWriter<File>,
    way: Way,
    /// Held from reading the old file until replacing it, so that two runs that append lose nothing.
    turn: Option<Arc<File>>,
    /// How many bytes are on their way to the disk already.
    hastened: u64,
}

enum Way {
    Rename(TempPath, PathBuf),
    /// A pipe or device cannot be replaced, so it gets a copy at the commit.
    Copy(PathBuf),
    Stdout,
}

impl Landing {
    pub fn open(store: &Store) -> io::Result<Landing> {
        let (file, way) = match store {
            Store::File(path) => match fs::metadata(path) {
                Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(found) if !found.is_file() => (tempfile::tempfile()?, Way::Copy(path.clone())),
                found => beside(path, found.ok())?,
            },
            _ => (tempfile::tempfile()?, Way::Stdout),
        };
        let (name, store) = (String::new(), store.clone());
        Ok(Landing { name, store, file: BufWriter::with_capacity(1 << 18, file), way, turn: None, hastened: 0 })
    }

    pub fn for_sink(name: &str, store: &Store) -> crate::flow::Result<Landing> {
        Ok(Landing { name: name.to_owned(), ..Landing::open(store).map_err(|error| Error::io(name, &error))? })
    }

    /// A stream from where the file stands, packed as its name says.
    pub(super) fn packer(&self) -> io::Result<Packer> {
        Packing::of_name(&self.name).0.start(self.file.get_ref())
    }

    pub(super) fn failure(&self, error: impl std::fmt::Display) -> Error {
        Error::io(&self.name, &io::Error::other(error.to_string()))
    }

    /// As `Target::commit`.
    pub(super) fn land(self) -> crate::flow::Result<()> {
        let name = self.name.clone();
        self.commit().map_err(|error| Error::io(name, &error))
    }

    /// Takes in what the target holds now, and gives how many bytes that is. It comes before any other writing.
    pub fn keep_old(&mut self) -> io::Result<u64> {
        let Way::Rename(_, path) = &self.way else { return Ok(0) };
        self.turn = Some(take_turn(path.parent().unwrap_or(Path::new(".")))?);
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            old => io::copy(&mut old?, self.file.get_mut()),
        }
    }

    pub fn writer(&mut self) -> &mut BufWriter<File> {
        &mut self.file
    }

    /// Has the system start writing out what it holds, so that the sync at the end has little to wait for.
    pub(super) fn hasten(&mut self) {
        let end = self.file.get_ref().stream_position().unwrap_or(0);
        if matches!(self.way, Way::Rename(..)) && end >= self.hastened + (8 << 20) {
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(self.file.get_ref(), self.hastened, None, rustix::fs::Advice::DontNeed);
            self.hastened = end;
        }
    }

    pub fn prepare(&mut self) -> io::Result<Option<Rename>> {
        self.file.flush()?;
        let Way::Rename(from, to) = &self.way else { return Ok(None) };
        self.file.get_ref().sync_all()?;
        fs::metadata(from)?;
        Ok(Some(Rename { from: from.to_path_buf(), to: to.clone() }))
    }

    pub fn commit(self) -> io::Result<()> {
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        match self.way {
            Way::Rename(from, to) => from.persist(&to).map_err(|failed| failed.error).and_then(|()| sync_folder(&to)),
            Way::Copy(path) => io::copy(&mut file, &mut File::options().append(true).open(path)?).map(drop),
            Way::Stdout => match io::copy(&mut file, &mut io::stdout()).and_then(|_| io::stdout().flush()) {
                // The reader, such as `head`, has all that it wants.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                other => other,
            },
        }
    }
}

/// Locks a folder. A run lands on one thread, whose files there share the lock.
fn take_turn(folder: &Path) -> io::Result<Arc<File>> {
    thread_local!(static HELD: RefCell<BTreeMap<PathBuf, Weak<File>>> = RefCell::default());
    if let Some(turn) = HELD.with_borrow(|held| held.get(folder).and_then(Weak::upgrade)) {
        return Ok(turn);
    }
    let (turn, began) = (Arc::new(File::open(folder)?), Instant::now());
    // Not every file system has locks.
    while let Err(fs::TryLockError::WouldBlock) = turn.try_lock() {
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other("another run keeps appending to a file in its folder"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    HELD.with_borrow_mut(|held| held.insert(folder.to_owned(), Arc::downgrade(&turn)));
    Ok(turn)
}

/// The temporary file stays locked while its run lives, so an unlocked one is what a killed run left.
fn beside(path: &Path, existing: Option<fs::Metadata>) -> io::Result<(File, Way)> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!(".{}.rowstep-", &name[..name.floor_char_boundary(200)]);
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(&prefix);
        if is_ours && File::open(entry.path()).is_ok_and(|left| left.try_lock().is_ok()) {
            _ = fs::remove_file(entry.path());
        }
    }
    if existing.is_some() {
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
    }
    let mode = Permissions::from_mode(if existing.is_some() { 0o600 } else { 0o666 });
    let made = tempfile::Builder::new().prefix(&prefix).make_in(folder, |path| {
        use std::os::unix::fs::OpenOptionsExt;
        File::options().read(true).write(true).create_new(true).mode(mode.mode()).open(path)
    });
    let (file, temporary) = made?.into_parts();
    file.lock()?;
    if let Some(existing) = existing {
        // Only root may give a file away, but a member may keep its group.
        let keep = |user| std::os::unix::fs::fchown(&file, user, Some(existing.gid()));
        _ = keep(Some(existing.uid())).or_else(|_| keep(None));
        file.set_permissions(existing.permissions())?;
    }
    Ok((file, Way::Rename(temporary, path.to_owned())))
}

fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(file.parent().unwrap_or(Path::new(".")))?.sync_all()
}

/// Does a rename that a killed run owed, unless the target has been written since.
pub fn finish_rename(rename: &Rename) -> io::Result<()> {
    let Ok(waiting) = fs::metadata(&rename.from) else { return Ok(()) };
    match fs::metadata(&rename.to) {
        Ok(target) if target.modified()? > waiting.modified()? => fs::remove_file(&rename.from),
        _ => fs::rename(&rename.from, &rename.to).and_then(|()| sync_folder(&rename.to)),
    }
}
