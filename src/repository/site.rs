//! Where a user's repository, preferences and key are.

use std::path::{Path, PathBuf};

use crate::flow::{Error, Result};

#[derive(Clone, Debug)]
pub struct Site {
    pub repository: PathBuf,
    /// The folder of the preferences, the themes and the key to the secrets.
    pub config: PathBuf,
}

impl Site {
    /// The user's own folders, with the repository at another path if one is given.
    pub fn find(repository: Option<&Path>) -> Result<Site> {
        let folders = directories::ProjectDirs::from("", "", "rowstep");
        let folders = folders.ok_or_else(|| Error::at("the user's folders", "there is no home folder; set HOME"))?;
        let repository = repository.map_or_else(|| folders.data_dir().join("repository.db"), Path::to_owned);
        let repository = std::path::absolute(&repository).map_err(|error| Error::io(repository.display(), &error))?;
        Ok(Site { repository, config: folders.config_dir().to_owned() })
    }
}
