//! The few ONNX messages that an export needs, in the Protocol Buffers wire format.
//!
//! Writing them here keeps a code generator out of the serving library. The field numbers are
//! those of `onnx.proto`.

use std::io::{self, Write};

/// Element types of a tensor.
const UINT8: i64 = 2;
pub const INT64: i64 = 7;
pub const DOUBLE: i64 = 11;

/// An encoded message, to which fields are appended.
#[derive(Default)]
pub struct Message(Vec<u8>);

impl Message {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.0)
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn int(mut self, field: u64, value: i64) -> Self {
        self.varint(field << 3);
        self.varint(value as u64);
        self
    }

    fn float(mut self, field: u64, value: f32) -> Self {
        self.varint(field << 3 | 5);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self.varint(field << 3 | 2);
        self.varint(value.as_ref().len() as u64);
        self.0.extend_from_slice(value.as_ref());
        self
    }

    /// Appends a repeated field.
    pub fn each(self, field: u64, values: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A `TensorProto` with one dimension.
pub enum Tensor<'a> {
    Bytes(&'a [u8]),
    Ints(&'a [i64]),
    Doubles(&'a [f64]),
}

impl Tensor<'_> {
    pub fn encode(&self, name: &str) -> Message {
        let (count, element, data): (_, _, Vec<u8>) = match self {
            Self::Bytes(values) => (values.len(), UINT8, values.to_vec()),
            Self::Ints(values) => {
                (values.len(), INT64, values.iter().flat_map(|value| value.to_le_bytes()).collect())
            }
            Self::Doubles(values) => (
                values.len(),
                DOUBLE,
                values.iter().flat_map(|value| value.to_le_bytes()).collect(),
            ),
        };
        Message::default().int(1, count as i64).int(2, element).bytes(8, name).bytes(9, data)
    }
}

/// The value of an `AttributeProto`.
pub enum Attribute<'a> {
    Float(f32),
    Int(i64),
    Tensor(Tensor<'a>),
    Floats(&'a [f32]),
    Ints(&'a [i64]),
}

impl Attribute<'_> {
    fn encode(&self, name: &str) -> Message {
        let named = Message::default().bytes(1, name);
        let (message, kind) = match self {
            Self::Float(value) => (named.float(2, *value), 1),
            Self::Int(value) => (named.int(3, *value), 2),
            Self::Tensor(tensor) => (named.bytes(5, tensor.encode("")), 4),
            Self::Floats(values) => {
                (values.iter().fold(named, |list, value| list.float(7, *value)), 6)
            }
            Self::Ints(values) => (values.iter().fold(named, |list, value| list.int(8, *value)), 7),
        };
        message.int(20, kind)
    }
}

/// A `NodeProto` with one output.
pub fn node(
    domain: &str,
    operator: &str,
    inputs: &[&str],
    output: &str,
    attributes: &[(&str, Attribute<'_>)],
) -> Message {
    let attributes = attributes.iter().map(|(name, value)| value.encode(name));
    Message::default()
        .each(1, inputs)
        .bytes(2, output)
        .bytes(4, operator)
        .each(5, attributes)
        .bytes(7, domain)
}

/// A `ValueInfoProto` for doubles in any number of rows.
pub fn matrix(name: &str, width: usize) -> Message {
    let dimensions = [Message::default().bytes(2, "rows"), Message::default().int(1, width as i64)];
    let tensor = Message::default().int(1, DOUBLE).bytes(2, Message::default().each(1, dimensions));
    Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor))
}

/// A `GraphProto`.
pub fn graph(
    nodes: Vec<Message>,
    constants: Vec<Message>,
    inputs: Vec<Message>,
    outputs: Vec<Message>,
) -> Message {
    Message::default()
        .each(1, nodes)
        .bytes(2, "outgrow")
        .each(5, constants)
        .each(11, inputs)
        .each(12, outputs)
}

/// A `ModelProto` of IR version 10.
pub fn model(
    graph: Message,
    operator_sets: &[(&str, i64)],
    metadata: &[(&str, String)],
) -> Message {
    let sets = operator_sets
        .iter()
        .map(|(domain, version)| Message::default().bytes(1, domain).int(2, *version));
    let metadata =
        metadata.iter().map(|(key, value)| Message::default().bytes(1, key).bytes(2, value));
    Message::default()
        .int(1, 10)
        .bytes(2, "outgrow")
        .bytes(7, graph)
        .each(8, sets)
        .each(14, metadata)
}
