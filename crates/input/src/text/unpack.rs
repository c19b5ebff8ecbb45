//! From the bytes of a file to its text: compression and encodings.

use std::borrow::Cow;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use outgrow_runtime::{Error, IoContext, Job, KIB, MIB, Result};

use crate::ReadOptions;
use crate::file::{Cursor, InputFile};

pub(crate) fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .or_else(|| Encoding::for_label_no_replacement(label.replace('-', "").as_bytes()))
        .ok_or_else(|| Error::usage(format!("--encoding {label:?} is not a known encoding")))
}

#[derive(Clone, Copy)]
enum Compression {
    None,
    Gzip,
    Bzip2,
    Zstd { window_log: u32 },
}

pub(super) struct TextFile {
    file: InputFile,
    pub options: Arc<ReadOptions>,
    compression: Compression,
    /// `None` for UTF-8, and for whatever a byte order mark says.
    encoding: Option<&'static Encoding>,
}

/// The first part of a file's text.
pub(super) struct Start {
    pub text: Vec<u8>,
    pub is_whole: bool,
}

/// A file's text as it is read.
pub(super) struct Unpacked {
    pub text: Box<dyn Read + Send>,
    /// The bytes of the file that have been consumed.
    pub position: Arc<AtomicU64>,
}

struct Counted(Cursor, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.store(self.0.position, Relaxed);
        Ok(read)
    }
}

impl TextFile {
    pub fn new(file: &InputFile, options: &Arc<ReadOptions>) -> Result<Self> {
        let magic = file.open()?.peek(18).cannot("read", file.path())?;
        let refuse = |what: &str| Err(Error::input(format!("{} is {what}", file.name)));
        let compression = match magic[..] {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => Compression::Bzip2,
            [0x28, 0xb5, 0x2f, 0xfd, ref header @ ..] => {
                Compression::Zstd { window_log: zstd_window_log(header) }
            }
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd { window_log: 23 },
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return refuse("a zip archive or a spreadsheet; unpack it, or save it as CSV");
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                return refuse("compressed with xz; pipe it in through `xz -dc`");
            }
            _ => Compression::None,
        };
        let options = Arc::clone(options);
        let mut text = Self { file: file.clone(), options, compression, encoding: None };
        text.encoding = match &text.options.encoding {
            Some(label) => Some(encoding_named(label)?).filter(|named| *named != UTF_8),
            // UTF-16 without a byte order mark.
            None => match text.read_start(4)?[..] {
                [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
                [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
                _ => None,
            },
        };
        Ok(text)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.file.name
    }

    pub fn unpacking_memory(&self) -> u64 {
        match self.compression {
            Compression::None => 0,
            Compression::Gzip => 256 * KIB,
            Compression::Bzip2 => 4 * MIB,
            Compression::Zstd { window_log } => (1 << window_log) + MIB,
        }
    }

    pub fn unpack(&self) -> Result<Unpacked> {
        let position = Arc::new(AtomicU64::new(0));
        let file = Counted(self.file.open()?, Arc::clone(&position));
        let buffered = |file| BufReader::with_capacity(64 << 10, file);
        let bytes: Box<dyn Read + Send> = match self.compression {
            Compression::None => Box::new(file),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(file))),
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(file))),
            Compression::Zstd { window_log } => {
                let path = self.file.path();
                let mut decoder =
                    zstd::Decoder::with_buffer(buffered(file)).cannot("read", path)?;
                decoder.window_log_max(window_log).cannot("read", path)?;
                Box::new(decoder)
            }
        };
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding(self.encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
        Ok(Unpacked { text: Box::new(decoding.build(bytes)), position })
    }

    fn read_start(&self, length: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        self.unpack()?.text.take(length).read_to_end(&mut text).cannot("read", self.file.path())?;
        Ok(text)
    }

    /// Enough of the text to tell its layout, and at most `limit` bytes.
    pub fn start(&self, limit: u64) -> Result<Start> {
        let (mut length, limit) = (64 * KIB, limit.min(4 * MIB));
        let lines = self.options.skip_rows.unwrap_or(0).saturating_add(64);
        loop {
            let text = self.read_start(length)?;
            let is_whole = (text.len() as u64) < length;
            if text.iter().take(1024).filter(|byte| **byte == 0).count() > 1 {
                let name = self.name();
                return Err(Error::input(format!(
                    "{name} is not text, Parquet or Arrow; if it is text, give --encoding"
                )));
            }
            let found = memchr::memchr2_iter(b'\n', b'\r', &text).count() as u64;
            if is_whole || found >= lines || length >= limit {
                return Ok(Start { text, is_whole });
            }
            length = limit.min(length * 4);
        }
    }

    /// One record as text. A record that is not UTF-8 is taken as Windows-1252.
    pub fn decode<'a>(&self, record: &'a [u8], job: &Job) -> Cow<'a, str> {
        if let Ok(text) = str::from_utf8(record) {
            return Cow::Borrowed(text.trim_start_matches('\u{feff}'));
        }
        job.warn(&format!(
            "{} has text that is not UTF-8, which is read as Windows-1252; see --encoding",
            self.name()
        ));
        WINDOWS_1252.decode_without_bom_handling(record).0
    }
}

/// The size of the window that a Zstandard frame asks for (RFC 8878, section 3.1.1.1).
fn zstd_window_log(header: &[u8]) -> u32 {
    let stated = match *header {
        [flags, window, ..] if flags & 0x20 == 0 => {
            10 + u32::from(window >> 3) + u32::from(window & 7 != 0)
        }
        // A single segment is its own window.
        [flags, ref rest @ ..] if flags >> 6 >= 2 => {
            let size =
                rest.iter().skip([0, 1, 2, 4][usize::from(flags & 3)]).take(1 << (flags >> 6));
            let size = size.rev().fold(0u64, |sum, byte| sum << 8 | u64::from(*byte));
            size.max(1).ilog2() + 1
        }
        _ => 0,
    };
    // Later frames of a concatenated file may be larger than the first.
    stated.clamp(22, 31)
}
