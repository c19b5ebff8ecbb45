//! From what the user names to a list of parts: folders, globs, pipes and formats.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use outgrow_runtime::{Error, IoContext, Job, Result};

use crate::file::InputFile;
use crate::part::{Opened, Part};
use crate::typed::{ipc, parquet, stream};
use crate::{Format, ReadOptions, text};

/// Opens a stream of batches from its start.
pub(crate) type Replay = Box<dyn Fn() -> Result<Box<dyn RecordBatchReader + Send>> + Send + Sync>;

/// Where rows come from.
pub enum Source {
    /// A file, a folder, a glob, a pipe, or `-` for standard input.
    Path(PathBuf),
    /// Batches that can be read once. They are copied to scratch.
    Batches(Box<dyn RecordBatchReader + Send>),
    /// Batches that are opened again for each scan, and never copied.
    Replay(Replay),
    /// What one of the constructors made.
    Deferred(Deferred),
}

type Opener = Box<dyn FnOnce(&Job) -> Result<Part> + Send>;

/// A source that is opened along with its table.
pub struct Deferred(Opener);

impl Deferred {
    pub(crate) fn source(open: impl FnOnce(&Job) -> Result<Part> + Send + 'static) -> Source {
        Source::Deferred(Self(Box::new(open)))
    }
}

/// The part for batches that were copied to scratch.
pub(crate) fn spilled_part(file: InputFile, job: &Job) -> Result<Part> {
    Ok(part(ipc::open(&file, job)?, file, Vec::new()))
}

/// Gives `add` each part of `source`, in order.
pub(crate) fn open(
    source: Source,
    options: &Arc<ReadOptions>,
    job: &Job,
    add: &mut dyn FnMut(Part) -> Result<()>,
) -> Result<()> {
    let path = match source {
        Source::Path(path) => path,
        Source::Replay(replay) => {
            let (reader, columns) = stream::open_replay(replay, job)?;
            let (name, columns) = (stream::NAME.into(), columns.into());
            return add(Part::new(name, reader, columns));
        }
        Source::Batches(batches) => return add(spilled_part(ipc::spill(batches, job)?, job)?),
        Source::Deferred(Deferred(open)) => return add(open(job)?),
    };
    let mut add_file = |file: InputFile, partition| {
        job.check_cancelled()?;
        add(part(open_file(&file, options, job)?, file, partition))
    };
    if path == Path::new("-") {
        return add_file(spill("standard input", io::stdin().lock(), job)?, Vec::new());
    }
    let (mut files, root) = (Vec::new(), list_root(&path));
    match fs::metadata(&path) {
        Ok(found) if found.is_dir() => list_folder(&path, 0, &mut files)?,
        Ok(found) if found.is_file() => files.push(path.clone()),
        Ok(_) => {
            let pipe = File::open(&path).cannot("read", &path)?;
            return add_file(spill(&path.display().to_string(), pipe, job)?, Vec::new());
        }
        Err(_) if is_pattern(&path) => list_matches(&path, &mut files)?,
        Err(cause) => return Err(cause).cannot("read", &path),
    }
    if files != [path.clone()] {
        drop_other_files(&mut files, options, job);
    }
    if files.is_empty() {
        return Err(Error::input(format!("found no data files in {}", path.display())));
    }
    files.iter().try_for_each(|file| {
        add_file(InputFile::on_disk(file)?, partition_of(file.strip_prefix(&root).unwrap_or(file)))
    })
}

fn part(opened: Opened, file: InputFile, mut partition: Vec<(String, Option<String>)>) -> Part {
    let (reader, columns) = opened;
    partition.retain(|(name, _)| columns.iter().all(|column| column.name != *name));
    let name = Arc::clone(&file.name);
    Part { file: Some(file), partition, ..Part::new(name, reader, columns.into()) }
}

fn open_file(file: &InputFile, options: &Arc<ReadOptions>, job: &Job) -> Result<Opened> {
    let start = file.open()?.peek(8).cannot("read", file.path())?;
    let by_content = match start[..] {
        [b'P', b'A', b'R', b'1', 0..=31, ..] => Some(Format::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [255, 255, 255, 255, ..] => {
            Some(Format::Arrow)
        }
        _ => None,
    };
    match options.format.or(by_content).or_else(|| format_by_name(file.path())) {
        Some(Format::Parquet) => parquet::open(file, job),
        Some(Format::Arrow) => ipc::open(file, job),
        format => text::open(file, format, options, job),
    }
}

pub(crate) fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let is_compression =
        |extension: &&str| ["gz", "gzip", "zst", "zstd", "bz2"].contains(extension);
    let (_, extensions) = name.split_once('.')?;
    Format::named(extensions.rsplit('.').find(|extension| !is_compression(extension))?)
}

fn spill(name: &str, mut pipe: impl Read, job: &Job) -> Result<InputFile> {
    let (mut copy, mut buffer) = (job.scratch_file()?, vec![0; 1 << 16]);
    loop {
        job.check_cancelled()?;
        match pipe.read(&mut buffer) {
            Ok(0) => return InputFile::spilled(name, copy),
            Ok(read) => copy.write_all(&buffer[..read]).cannot("write to", job.scratch_path())?,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause).cannot("read", Path::new(name)),
        }
    }
}

fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// The folder below which `name=value` folders are columns. It lies above any such folders that
/// `path` itself ends in, so that a file has the same columns however it is named.
fn list_root(path: &Path) -> PathBuf {
    let is_plain_folder = |folder: &&Path| {
        !is_pattern(folder)
            && !folder.is_file()
            && folder.file_name().is_none_or(|name| !name.to_string_lossy().contains('='))
    };
    path.ancestors().find(is_plain_folder).unwrap_or(Path::new("")).to_owned()
}

/// Markers, checksums and the leftovers of editors and failed jobs.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.starts_with(['.', '_', '~']) && !name.contains('='))
        || [".crc", "~", "$folder$"].iter().any(|end| name.ends_with(end))
}

fn list_folder(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if depth > 32 {
        return Err(Error::input(format!("{} is more than 32 folders deep", folder.display())));
    }
    let entries = fs::read_dir(folder).cannot("read", folder)?.map(|entry| Ok(entry?.path()));
    let mut entries: Vec<_> = entries.collect::<io::Result<_>>().cannot("read", folder)?;
    entries.sort();
    entries.into_iter().try_for_each(|entry| list_entry(entry, depth, files))
}

fn list_entry(path: PathBuf, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if is_hidden(&path) {
        return Ok(());
    }
    let found = fs::metadata(&path).cannot("read", &path)?;
    if found.is_dir() {
        list_folder(&path, depth + 1, files)?;
    } else if found.is_file() && found.len() > 0 {
        files.push(path);
    }
    Ok(())
}

fn list_matches(pattern: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let text = pattern.to_string_lossy();
    let matches = glob::glob(&text)
        .map_err(|cause| Error::usage(format!("{text} is not a file or a pattern: {cause}")))?;
    let root = list_root(pattern);
    for found in matches {
        let path = found.map_err(io::Error::from).cannot("read", pattern)?;
        if !path.strip_prefix(&root).is_ok_and(|below| below.ancestors().any(is_hidden)) {
            list_entry(path, 0, files)?;
        }
    }
    // `**` matches both a folder and the files in it.
    files.sort();
    files.dedup();
    Ok(())
}

/// Where some files are named as data, the others are notes and the like.
fn drop_other_files(files: &mut Vec<PathBuf>, options: &ReadOptions, job: &Job) {
    if options.format.is_some() || files.iter().all(|file| format_by_name(file).is_none()) {
        return;
    }
    let others: Vec<_> = files.extract_if(.., |file| format_by_name(file).is_none()).collect();
    if let Some(first) = others.first() {
        job.warn(&format!(
            "left out {} file(s) without the extension of a data format, such as {}",
            others.len(),
            first.display()
        ));
    }
}

fn partition_of(file: &Path) -> Vec<(String, Option<String>)> {
    let pair = |folder: &std::ffi::OsStr| {
        let (name, value) = folder.to_str()?.split_once('=')?;
        let value = (value != "__HIVE_DEFAULT_PARTITION__").then(|| unescape(value));
        (!name.is_empty()).then(|| (unescape(name), value))
    };
    file.parent().into_iter().flatten().filter_map(pair).collect()
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
