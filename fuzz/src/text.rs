//! Delimited text, JSON and LibSVM. The first byte of an input chooses how the rest is read.

use outgrow_input::ReadOptions;
use outgrow_runtime::hash;

use crate::tables::read_every_way;
use crate::{Bench, Target};

pub const CSV: Target = Target {
    name: "csv",
    seeds: |_| {
        each_way(&[
            "n,x,flag,day,city\n1,0.1,true,2024-02-29,\"Oslo, NO\"\n,1e3,no,1969-12-31,Zürich\n",
            "Title\n\nwhen;sum\r\n3 Mar 2024 1:05 pm;(1.234,5 €)\r\n25/12/24;7%\r\n",
            "\u{feff}sep=|\na|b\n\"a\n\"\"é\"|2024-02-29T23:59:60.5+05:30\n$1,234.50|NA\n",
            "a\tb\n1\t12:30:05\n-inf\tMarch 3, 2024\n",
            "# note\n1 2   3\n4 5 6\n",
        ])
    },
    words: ",|;|\t|\"|\"\"|\r\n|\r|\n|NA|null|nan|inf|true|no|e|E-|%|$|€|£|−|\u{a0}|\u{202f}|'|(|)|\
        \u{feff}|\u{1a}|sep=;\n|#|T|Z|UTC|+05:30|-0800|:|/|.|am|PM|Jan|Sept|december|Mon,|1st|0x",
    run: |input, bench| read("t.csv", input, bench),
};

pub const JSON: Target = Target {
    name: "json",
    seeds: |_| {
        each_way(&[
            "{\"n\": 1, \"day\": \"2024-02-29\", \"v\": [1.5, 2]}\n{\"n\": null, \"v\": [3]}\n",
            "[{\"a\": {\"b\": [[1], {}], \"c\": true}},\n {\"a\": \"Z\\u00fc\\ud83d\\ude00\\n\"}]",
            "{\n \"x\": -1e-3\n}{\"x\": NaN, \"x.y\": \"\\\"\"}",
        ])
    },
    words: "{|}|[|]|{}|[]|,|:|\"|\\|\\u|\\ud800|\\udc00|\\u0000|null|true|false|NaN|Infinity|\n|\
        \"a\":1,|\"a.b\":[1,null],|\"v[0]\":\"x\",|{\"a\":{\"b\":1}}|[[[[[[[[|]]]]]]]]|\u{feff}",
    run: |input, bench| read("t.json", input, bench),
};

pub const LIBSVM: Target = Target {
    name: "libsvm",
    seeds: |_| {
        each_way(&[
            "2 qid:7 1:0.5 10:-1e3 # note\n0 qid:7 2:3\n",
            "# head\n+1 0:1\t3:nan\r\n-1\n1 400:1\n",
        ])
    },
    words: " |\t|:|qid:| qid:1|#|\n|\r\n|,|+|nan|inf|e| 1:1| 0:0|\u{feff}",
    run: |input, bench| read("t.svm", input, bench),
};

/// Each bit of the first byte sets one flag.
const FLAGS: [(&str, &str); 7] = [
    ("on-bad-row", "skip"),
    ("header", "no"),
    ("decimal", "comma"),
    ("date-order", "dmy"),
    ("delimiter", "space"),
    ("skip-rows", "1"),
    ("encoding", "windows-1252"),
];
/// With this first byte, a blank line moves the text to where the reader's first step ends.
const ACROSS_READS: u8 = 0xc1;
const FIRST_READ: usize = 64 << 10;

fn each_way(samples: &[&str]) -> Vec<Vec<u8>> {
    let ways = |text: &&str| [0, 1, ACROSS_READS].map(|way| [&[way], text.as_bytes()].concat());
    samples.iter().flat_map(ways).collect()
}

fn read(name: &str, input: &[u8], bench: &Bench) {
    let [way, text @ ..] = input else { return };
    let (mut options, mut text) = (ReadOptions::default(), text.to_vec());
    let mut bits = *way;
    if *way == ACROSS_READS {
        let line_end = text.iter().position(|byte| *byte == b'\n').unwrap_or(0);
        let before_the_cut = hash::bytes(&text) as usize % (text.len() + 1);
        let blanks = vec![b' '; FIRST_READ.saturating_sub(before_the_cut + 1)];
        (bits, text) = (1, [&text[..line_end], b"\n", &blanks, &text[line_end..]].concat());
    }
    for (_, (flag, value)) in FLAGS.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1) {
        options.set(flag, value).unwrap();
    }
    let _ = read_every_way(&bench.write(name, &text), &options, &bench.job);
}
