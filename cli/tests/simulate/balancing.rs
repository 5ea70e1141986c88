//! `balance`, against loads and bytes that are counted here from the owners alone.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::{Folder, number};

const SIDE: usize = 64;

fn owners(result: &Value) -> Vec<usize> {
    serde_json::from_value(result["owners"].clone()).unwrap()
}

fn imbalance(loads: &[f64], owners: &[usize], ranks: usize) -> f64 {
    let mut held = vec![0.0; ranks];
    owners.iter().zip(loads).for_each(|(&rank, load)| held[rank] += load);
    held.into_iter().fold(0.0, f64::max) * ranks as f64 / loads.iter().sum::<f64>()
}

fn table(loads: &[f64], owners: &[usize]) -> String {
    let row = |task: usize| format!("{task},{},{}\n", loads[task], owners[task]);
    "task,load,rank\n".to_owned() + &(0..loads.len()).map(row).collect::<String>()
}

/// The neighbours in a square of tasks.
fn pairs() -> impl Iterator<Item = (usize, usize)> {
    let across = (0..SIDE * SIDE).filter(|task| task % SIDE > 0).map(|task| (task - 1, task));
    across.chain((SIDE..SIDE * SIDE).map(|task| (task - SIDE, task)))
}

fn cut(owners: &[usize], per_part: usize) -> usize {
    pairs().filter(|&(one, other)| owners[one] / per_part != owners[other] / per_part).count()
}

/// The square in 16 tiles, four to a node, with more work in one corner.
fn square() -> (Folder, Vec<f64>, Vec<usize>) {
    let cells = || (0..SIDE * SIDE).map(|task| (task % SIDE, task / SIDE));
    let loads: Vec<f64> = cells().map(|(x, y)| if x < 16 && y < 16 { 2.0 } else { 1.0 }).collect();
    let tile = |(x, y): (usize, usize)| y / 32 * 8 + x / 32 * 4 + y / 16 % 2 * 2 + x / 16 % 2;
    let tiles: Vec<usize> = cells().map(tile).collect();
    let rows: String = pairs().map(|(from, to)| format!("{from},{to},1000\n")).collect();
    let folder = Folder::new().with("traffic.csv", format!("from,to,bytes\n{rows}"));
    (folder.with("tasks.csv", table(&loads, &tiles)), loads, tiles)
}

#[test]
fn dear_moves_are_few_and_cheap_ones_keep_the_tasks_compact() {
    let (folder, loads, tiles) = square();
    let balanced = |bytes| {
        let job = "balance tasks.csv --traffic traffic.csv --ranks-per-node 4";
        let result = folder.json(&format!("{job} --task-bytes {bytes}"));
        let after = owners(&result);
        assert!(imbalance(&loads, &after, 16) < 1.0301);
        assert!(
            (number(&result["after"], "imbalance") - imbalance(&loads, &after, 16)).abs() < 1e-9
        );
        assert!((number(&result["before"], "imbalance") - 32.0 / 17.0).abs() < 1e-9);
        assert_eq!(result["after"]["bytes_between_nodes"], 1000 * cut(&after, 4));
        let moved = (0..tiles.len()).filter(|&task| tiles[task] != after[task]);
        let moves: Vec<_> =
            moved.map(|at| json!({"task": at, "from": tiles[at], "to": after[at]})).collect();
        assert_eq!(result["moves"], json!(moves));
        (moves.len(), cut(&after, 1))
    };
    // The corner has 512 and may keep 280, so 116 of its tasks must go.
    let (dear, cheap) = (balanced("1GB"), balanced("8"));
    assert_eq!(dear.0, 116);
    assert!(cheap.1 < dear.1 && 4 * cheap.1 < 5 * cut(&tiles, 1), "{dear:?}, {cheap:?}");
}

#[test]
fn its_own_result_needs_no_more_moves_and_is_the_same_on_any_threads() {
    let (folder, ..) = square();
    let job = "balance tasks.csv --traffic traffic.csv --ranks-per-node 4";
    folder.text("place gs --allocation a,b --out out");
    let first = folder.json(&format!("{job} --out out"));
    let moves = first["moves"].as_array().unwrap().len();
    assert_eq!(folder.read("out/moves.csv").lines().count(), 1 + moves);
    assert!(folder.read("out/rankfile").starts_with("rank 0="));
    assert!(folder.text(&format!("{job} --from out/owners.csv")).contains("No task moves."));
    let on = |threads| {
        folder.command(&format!("{job} --json")).env("RAYON_NUM_THREADS", threads).output()
    };
    assert_eq!(on("1").unwrap().stdout, on("3").unwrap().stdout);
}

#[test]
fn any_loads_do_as_well_as_giving_the_heaviest_task_to_the_lightest_rank() {
    let folder = Folder::new();
    for seed in 0..60 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (ranks, skew) = (random.random_range(1..24), random.random_range(0..6));
        let count = random.random_range(1..ranks * if seed % 2 == 0 { 4 } else { 30 });
        let loads: Vec<f64> = (0..count).map(|_| random.random::<f64>().powi(skew)).collect();
        let crowded = random.random_range(1..=ranks);
        let present: Vec<_> = (0..count).map(|_| random.random_range(0..crowded)).collect();
        let (mut sorted, mut held) = (loads.clone(), vec![0.0; ranks]);
        sorted.sort_by(f64::total_cmp);
        for load in sorted.into_iter().rev() {
            *held.iter_mut().min_by(|one, other| f64::total_cmp(one, other)).unwrap() += load;
        }
        let greedy = imbalance(&held, &Vec::from_iter(0..ranks), ranks);
        folder.write("t.csv", table(&loads, &present));
        let result = folder.json(&format!("balance t.csv --ranks {ranks} --ranks-per-node 3"));
        let found = imbalance(&loads, &owners(&result), ranks);
        assert!(found <= 1.0301 * greedy, "seed {seed}: {found} against {greedy}");
        assert!(number(&result, "least_imbalance") <= greedy + 1e-9, "seed {seed}");
    }
}

#[test]
fn tasks_are_read_as_people_save_them() {
    let result = |text: &str| Folder::new().with("t", text).json("balance t --ranks 2");
    let clean = result("task,load,rank\n0,1.5,0\n1,2.25,0\n2,3.75,1\n3,1,0\n");
    for text in [
        "\u{feff}Run 7\r\n\r\nTask;Load (s);Rank;\r\n3;1;0;\r\n;;;\r\n0;1,5;0;\r\n1;2,25;0;\r\n2;3,75;1;\r\n",
        "# rank load\n0.0e0 1.5\n0 2.25\n1 3.75\n0 1",
        ",\"name\",\"owner\",\"weight\"\n0,a,0,1.5\n1,b,0,2.25\n2,c,1,3.75\n3,d,0,1\n",
    ] {
        assert_eq!(result(text), clean, "{text}");
    }
    let listed = result("1.5\n2.25\n3.75\n1\n");
    assert!(listed["moves"].is_null());
    for text in ["1.5, 2.25, 3.75, 1", "Loads of the last step\n1.5\n2.25\n\n3.75\n1"] {
        assert_eq!(result(text), listed, "{text}");
    }
}

#[test]
fn doubtful_tasks_are_refused() {
    for (text, options, cause) in [
        ("", "", "no tasks here"),
        ("0\n0\n", "", "every load"),
        ("nan\n1\n", "", "line 1: found `nan`"),
        ("#N/A\n1\n", "", "line 1"),
        ("1\n-2\n", "", "line 2: found `-2`"),
        ("1,5\n2,5\n", "", "need a header"),
        ("load\n1,5\n", "", "more cells than the header"),
        ("task;load\n0;1.234\n1;987\n", "", "separator of thousands"),
        ("task,load\n0,1\n0,1\n", "", "task 0 has two rows"),
        ("task,load\n0,1\n2,1\n", "", "task 1 has no row"),
        ("old load,new load\n1,2\n", "", "two columns"),
        ("load,rank\n1,0.5\n", "", "a whole number"),
        ("load,rank\n1,4\n", "--ranks 4", "on rank 4"),
        ("1\n2\n3\n", "--from two", "two has 2 tasks"),
        ("1\n2\n3\n", "--traffic pair", "traffic of 2 tasks"),
        ("1\n2\n", "--steps 5", "no `rank` column"),
    ] {
        let folder = Folder::new().with("t", text).with("two", "0 1").with("pair", "0,9\n9,0\n");
        folder.refuses(&format!("balance t {options}"), cause);
    }
}

#[test]
fn tasks_numbered_from_one_keep_their_own_traffic() {
    let folder = Folder::new()
        .with("tasks.csv", "patch,load,rank\n4,1,1\n3,1,1\n2,1,0\n1,1,0\n")
        .with("all.csv", "from,to,bytes\n1,2,1000\n3,4,1000\n")
        .with("some.csv", "from,to,bytes\n2,3,1000\n");
    let result = folder.json("balance tasks.csv --traffic all.csv");
    assert_eq!(owners(&result), [0, 0, 1, 1]);
    folder.refuses("balance tasks.csv --traffic some.csv", "number the tasks of both from 0");
}
