//! Edits that keep text well formed, and so reach the checks behind its syntax.

use std::ops::Range;

use outgrow_runtime::hash;

const NUMBERS: &str = "0|1|2|3|4|5|-1|-2|-0|0.5|8|31|32|60|63|64|255|256|65535|65536|65537|1048576|\
    16777216|2147483647|2147483648|4294967294|4294967295|4294967296|9007199254740993|\
    9223372036854775807|-9223372036854775808|18446744073709551615|18446744073709551616|\
    1e-45|5e-324|3.4028235e38|-3.4028235e38|1e39|1.7e308|-1.7e308|1e999";

/// Replaces a number or a word of `input`, or adds one. It leaves half of all seeds to libFuzzer.
pub fn by_token(input: &[u8], words: &str, seed: u32) -> Option<Vec<u8>> {
    let mut draws = 0..;
    let mut below = |limit: usize| {
        hash::keyed(hash::mix(seed.into()), draws.next().unwrap()) as usize % limit.max(1)
    };
    let (choice, from, other) = (below(12), below(input.len()), below(input.len()));
    let mut one_of = |list: &str| {
        list.split('|').nth(below(list.split('|').count())).unwrap().as_bytes().to_vec()
    };
    let number = |from| token(input, from, |byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    let word = |from| token(input, from, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let (old, new) = match choice {
        0 | 1 => (number(from)?, one_of(NUMBERS)),
        2 => (number(from)?, input[number(other)?].to_vec()),
        3 => (word(from)?, one_of(words)),
        4 => (from..from, one_of(words)),
        5 => {
            let line = token(input, from, |byte| byte != b'\n')?;
            (line.start..line.start, [&input[line], b"\n"].concat())
        }
        _ => return None,
    };
    Some([&input[..old.start], &new, &input[old.end..]].concat())
}

/// The first run of bytes that `belongs` accepts and that ends after `from`.
fn token(input: &[u8], from: usize, belongs: impl Fn(u8) -> bool) -> Option<Range<usize>> {
    let inside = from + input[from..].iter().position(|byte| belongs(*byte))?;
    let before = input[..inside].iter().rev().take_while(|byte| belongs(**byte)).count();
    let after = input[inside..].iter().take_while(|byte| belongs(**byte)).count();
    Some(inside - before..inside + after)
}
