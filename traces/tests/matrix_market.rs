//! Matrix Market files, clean, untidy and damaged.

use halocast_plan::units::Bytes;
use halocast_traces::matrix_market::{self, MatrixError};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Entries = Vec<(u32, u32, u64)>;

fn read(text: impl AsRef<[u8]>, bytes: Option<u64>) -> Result<(u32, Entries), MatrixError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let traffic = matrix_market::read(file.path(), bytes.map(Bytes))?;
    let entries = traffic.messages.iter().map(|m| (m.from.0, m.to.0, m.bytes.0));
    Ok((traffic.ranks, entries.collect()))
}

fn entries(rest: &str, bytes: Option<u64>) -> Entries {
    read(format!("%%MatrixMarket matrix {rest}"), bytes).unwrap().1
}

#[test]
fn rows_send_to_columns_and_repeats_stay_in_order() {
    let text =
        "coordinate integer general\n3 3 5\n3 1 9\n2 2 4\n1 2 0\n1 3 9007199254740993\n3 1 1\n";
    assert_eq!(entries(text, None), [(2, 0, 9), (0, 2, 9007199254740993), (2, 0, 1)]);
}

#[test]
fn reals_are_rounded() {
    let text = "coordinate real general\n2 2 3\n1 2 1.5E+03\n2 1 2.5\n2 1 .4\n";
    assert_eq!(entries(text, None), [(0, 1, 1500), (1, 0, 3)]);
}

#[test]
fn either_triangle_is_mirrored() {
    let pattern =
        |entry| entries(&format!("coordinate pattern symmetric\n3 3 1\n{entry}"), Some(8));
    assert_eq!(pattern("3 1"), [(2, 0, 8), (0, 2, 8)]);
    assert_eq!(pattern("1 3"), [(0, 2, 8), (2, 0, 8)]);
}

#[test]
fn arrays_go_column_by_column() {
    let general = entries("array integer general\n2 2\n1\n2\n3\n4\n", None);
    assert_eq!(general, [(1, 0, 2), (0, 1, 3)]);
    let symmetric = entries("array real symmetric\n3 3\n1\n0\n3\n4\n5\n6\n", None);
    assert_eq!(symmetric, [(2, 0, 3), (0, 2, 3), (2, 1, 5), (1, 2, 5)]);
}

#[test]
fn untidy_files_read_like_clean_ones() {
    let clean = "%%MatrixMarket matrix coordinate integer general\n% note\n2 2 2\n1 2 7\n2 1 8\n";
    for text in [
        format!("\u{feff}{clean}"),
        format!("Traffic of run 5\n\n{clean}% end"),
        clean.to_uppercase(),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \r\n\r\n "),
        clean.replace(' ', "\t"),
        clean.replace(' ', ";"),
        clean.replace(" 7", " 7.0"),
    ] {
        assert_eq!(read(&text, None).unwrap(), (2, vec![(0, 1, 7), (1, 0, 8)]), "{text}");
    }
}

#[test]
fn lines_are_counted_across_blocks() {
    for end in ["\n", "\r\n", "\r"] {
        let head = format!("%%MatrixMarket matrix coordinate integer general{end}2 2 100001{end}");
        let body = format!("1 2 3{end}").repeat(100_000);
        let (_, entries) = read(format!("{head}{body}1 2 3"), None).unwrap();
        assert_eq!(entries, vec![(0, 1, 3); 100_001]);
        let error = read(format!("{head}{body}1 3 3{end}{body}"), None).unwrap_err();
        assert_eq!(error.line, Some(100_003));
    }
}

#[test]
fn numbers_of_every_length_are_read_exactly() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut text = "coordinate integer general\n100000000 100000000 20000\n".to_owned();
    let mut expected = Vec::new();
    for _ in 0..20_000 {
        let [row, column, bytes] = [8, 8, 12].map(|most_digits| {
            let digits = random.random_range(1..=most_digits);
            random.random_range(1..10u64.pow(digits))
        });
        text += &format!("{row} {column} {bytes}\n");
        expected.extend((row != column).then_some((row as u32 - 1, column as u32 - 1, bytes)));
    }
    assert_eq!(entries(&text, None), expected);
}

#[test]
fn errors_name_their_cause() {
    let refused = |rest: &str, bytes, cause: &str| {
        let error = read(format!("%%MatrixMarket matrix {rest}\n"), bytes).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    };
    for (body, cause) in [
        ("2 3 0", "square"),
        ("0 0 0", "1 to 100000000 rows"),
        ("2 2 1\n0 1 5", "line 3: found `0`"),
        ("2 2 1\n1 3 5", "from 1 to 2"),
        ("2 2 1\n1 2 -5", "found `-5`"),
        ("2 2 1\n1 2 NaN", "found `NaN`"),
        ("2 2 1\n1 2 inf", "found `inf`"),
        ("2 2 1\n1 2 1,5", "no comma"),
        ("2 2 2\n1 2 5", "promises 2 entries but the file holds 1"),
        ("2 2 1\n1 2 5\n2 1 5", "holds more"),
        ("2 2 99999999999999\n1 2 5", "holds at most"),
        ("2 2 2\n1 2 1e19\n2 1 1e19", "2^64"),
        ("% nothing", "size line"),
    ] {
        refused(&format!("coordinate real general\n{body}"), None, cause);
    }
    refused("coordinate integer general\n2 2 1\n1 2 1.5", None, "whole number");
    refused("coordinate real symmetric\n2 2 2\n1 2 5\n2 1 5", None, "one triangle");
    refused("coordinate pattern general\n2 2 0", None, "pass `--bytes`");
    refused("coordinate real general\n2 2 0", Some(8), "leave out `--bytes`");
    refused("coordinate complex general\n2 2 0", None, "`complex`");
    refused("coordinate real skew-symmetric\n2 2 0", None, "`skew-symmetric`");
    refused(&"x".repeat(100_000), None, "line 1 is longer");
    assert!(read("2 2 0\n", None).unwrap_err().to_string().contains("banner"));
}

#[test]
fn damage_gives_an_error_or_messages_between_two_real_ranks() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let alphabet = b"0123456789 \n\r%-+.e,\0\xff";
    for rest in [
        "coordinate real symmetric\n12 12 3\n12 1 5.5\n3 2 1e3\n4 4 9\n",
        "array integer general\n2 2\n10\n20\n30\n40\n",
    ] {
        for _ in 0..1000 {
            let mut bytes = format!("%%MatrixMarket matrix {rest}").into_bytes();
            for _ in 0..random.random_range(1..4) {
                let at = bytes.len() - random.random_range(1..30);
                bytes[at] = alphabet[random.random_range(0..alphabet.len())];
            }
            if let Ok((ranks, entries)) = read(&bytes, None) {
                let sound = |&(from, to, bytes): &(u32, u32, u64)| {
                    from != to && from.max(to) < ranks && bytes > 0
                };
                assert!(entries.iter().all(sound));
            }
        }
    }
}
