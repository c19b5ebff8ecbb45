//! The trees so far, in a file from which a run continues. Scores are not saved: the trees are
//! applied again, which gives the same bits.
//!
//! The file is [`MAGIC`], a version, the bincode of an identity and a [`Progress`], and a CRC-32
//! of all that. Both numbers are little-endian 32-bit.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use outgrow_runtime::{AtomicFile, Error, IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::Params;
use crate::bin_tree::BinTree;

const MAGIC: &[u8; 8] = b"outgrowC";
const VERSION: u32 = 1;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// The time between saves is this many times what the last one took.
const INTERVAL_PER_COST: u32 = 100;

/// Where a run keeps its progress.
#[derive(Debug, Clone)]
pub struct Checkpointing {
    /// The file. It is written as training goes and when it stops early. The caller removes it.
    pub path: PathBuf,
    /// Continue from the file if it is there.
    pub resume: bool,
}

/// Everything that must be the same for a run to continue, by name.
pub(super) type Identity = BTreeMap<String, String>;

/// The finished rounds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub trees: Vec<BinTree>,
    /// For each round of this run, the value of each metric.
    pub train: Vec<Vec<f64>>,
    pub valid: Vec<Vec<f64>>,
}

pub(super) struct Checkpoint<'a> {
    options: &'a Checkpointing,
    identity: Identity,
    due: Instant,
}

impl<'a> Checkpoint<'a> {
    pub fn new(options: &'a Checkpointing, identity: Identity) -> Self {
        Self { options, identity, due: Instant::now() + SHORTEST_INTERVAL }
    }

    /// The progress to continue from, if that is asked for and there is any.
    pub fn load(&self, features: usize, outputs: usize) -> Result<Option<Progress>> {
        let path = &self.options.path;
        let file = match File::open(path) {
            _ if !self.options.resume => return Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.cannot("open", path)?,
        };
        let (identity, progress): (Identity, Progress) = read(file, path)?;
        // A parameter that is newer than the file is no change while it has its default.
        let defaults = Params::default().settings();
        let then =
            |name: &String| identity.get(name).or_else(|| defaults.get(name.strip_prefix("--")?));
        let differs = |name: &&String| then(name) != self.identity.get(*name);
        if let Some(name) = identity.keys().chain(self.identity.keys()).find(differs) {
            let [then, now] = [then(name), self.identity.get(name)]
                .map(|value| value.map_or("unset", String::as_str));
            let change = if name.starts_with("--") {
                format!("was {then} and is now {now}")
            } else {
                "changed".to_owned()
            };
            return Err(Error::usage(format!(
                "cannot resume from {}: {name} {change}; leave out --resume to start again",
                path.display()
            )));
        }
        let whole_rounds = progress.trees.len() % outputs == 0
            && progress.train.len() * outputs <= progress.trees.len();
        if !whole_rounds || !progress.trees.iter().all(|tree| tree.is_sound(features, outputs)) {
            return Err(Error::corrupt(path, "its trees do not fit this data"));
        }
        Ok(Some(progress))
    }

    pub fn save_if_due(&mut self, progress: &Progress) -> Result<()> {
        let started = Instant::now();
        if started >= self.due {
            self.save(progress)?;
            self.due =
                Instant::now() + SHORTEST_INTERVAL.max(started.elapsed() * INTERVAL_PER_COST);
        }
        Ok(())
    }

    pub fn save(&self, progress: &Progress) -> Result<()> {
        let path = &self.options.path;
        let mut out = io::BufWriter::new(Summed {
            inner: AtomicFile::create(path)?,
            sum: crc32fast::Hasher::new(),
        });
        let mut write = || {
            out.write_all(MAGIC)?;
            out.write_all(&VERSION.to_le_bytes())?;
            bincode::serde::encode_into_std_write(
                (&self.identity, progress),
                &mut out,
                bincode::config::standard(),
            )
            .map_err(|error| match error {
                bincode::error::EncodeError::Io { inner, .. } => inner,
                other => io::Error::other(other),
            })
        };
        write().cannot("write", path)?;
        let Summed { mut inner, sum } =
            out.into_inner().map_err(|error| error.into_error()).cannot("write", path)?;
        inner.write_all(&sum.finalize().to_le_bytes()).cannot("write", path)?;
        inner.commit()
    }
}

fn read(mut file: File, path: &Path) -> Result<(Identity, Progress)> {
    let length = file.metadata().cannot("read", path)?.len();
    let (mut header, mut stated) = ([0; 12], [0; 4]);
    if length < 16
        || file.read_exact(&mut header).cannot("read", path).map(|()| !header.starts_with(MAGIC))?
    {
        return Err(Error::corrupt(path, "it is not a checkpoint"));
    }
    let mut summed = Summed { inner: io::sink(), sum: crc32fast::Hasher::new() };
    io::copy(&mut header.chain((&file).take(length - 16)), &mut summed).cannot("read", path)?;
    file.read_exact(&mut stated).cannot("read", path)?;
    if summed.sum.finalize() != u32::from_le_bytes(stated) {
        return Err(Error::corrupt(path, "its checksum does not match"));
    }
    let version = u32::from_le_bytes([header[8], header[9], header[10], header[11]]);
    if version > VERSION {
        return Err(Error::too_new(path, version.into(), VERSION.into()));
    }
    file.seek(io::SeekFrom::Start(12)).cannot("read", path)?;
    bincode::serde::decode_from_std_read(&mut BufReader::new(file), bincode::config::standard())
        .map_err(|error| Error::corrupt(path, error))
}

/// Passes bytes on, and sums them.
struct Summed<W> {
    inner: W,
    sum: crc32fast::Hasher,
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
