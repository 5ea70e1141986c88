//! Partitions and counts of real meshes, against the reference values in `meshes/SOURCES.md`.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use halocast_plan::mesh::{Mesh, MeshSharing, Numbering, Partition, partition, refine};
use halocast_plan::sharing::Sharing;
use halocast_plan::units::Rank;

/// The folder of meshes and its tables.
struct Sources {
    folder: PathBuf,
    text: String,
}

impl Sources {
    fn find() -> Option<Self> {
        let Some(shared) = std::env::var_os("HALOCAST_SHARED") else {
            eprintln!("skipped: HALOCAST_SHARED is not set");
            return None;
        };
        let folder = PathBuf::from(shared).join("meshes");
        let text = std::fs::read_to_string(folder.join("SOURCES.md")).unwrap();
        Some(Self { folder, text })
    }

    /// The rows of the table whose header starts with `header`: a mesh, then numbers or zeros.
    fn table(&self, header: &str) -> Vec<(&str, Vec<u64>)> {
        let lines = self.text.lines().skip_while(|line| !line.starts_with(header)).skip(2);
        let rows = lines.take_while(|line| line.starts_with('|')).map(|line| {
            let mut cells =
                line.trim_matches('|').split('|').map(|cell| cell.trim_matches([' ', '*']));
            (cells.next().unwrap(), cells.map(|cell| cell.parse().unwrap_or(0)).collect())
        });
        rows.collect()
    }

    /// The mesh `stem` from each of its files, maps first.
    fn meshes(&self, stem: &str) -> Vec<Mesh> {
        let paths = ["map", "ma2", "co2", "re2"]
            .map(|extension| self.folder.join(stem).with_extension(extension));
        let meshes: Vec<_> = paths
            .iter()
            .filter(|path| path.exists())
            .map(|path| halocast_traces::mesh::read(path).unwrap())
            .collect();
        assert!(!meshes.is_empty(), "{stem}");
        meshes
    }

    fn without_keys(&self, stem: &str) -> Mesh {
        Mesh { partition_keys: None, ..self.meshes(stem).remove(0) }
    }
}

fn words(sharing: &MeshSharing) -> u64 {
    let mut words = 0;
    for rank in (0..sharing.ranks()).map(Rank) {
        sharing
            .for_each_group(rank, &mut |ranks, points| words += (ranks.len() as u64 - 1) * points);
    }
    words
}

fn sharing(mesh: &Mesh, ranks: u32, order: u32) -> MeshSharing {
    MeshSharing::new(mesh, &partition(mesh, ranks).unwrap(), order).unwrap()
}

#[test]
fn every_mesh_has_its_entities_and_points() {
    let Some(sources) = Sources::find() else {
        return;
    };
    let table = sources.table("| mesh | features |");
    assert_eq!(table.len(), 11);
    for (stem, row) in table {
        for mesh in sources.meshes(stem) {
            let counts = Numbering::new(&mesh).unwrap().counts.map(u64::from);
            assert_eq!(counts[mesh.dimension()], row[2], "{stem}");
            assert_eq!(counts[..mesh.dimension()], row[3..3 + mesh.dimension()], "{stem}");
            let parts = partition(&mesh, 5).unwrap();
            for (order, &points) in [3, 7, 9].into_iter().zip(&row[6..]) {
                let totals = MeshSharing::new(&mesh, &parts, order).unwrap().totals();
                assert_eq!(totals.unique_points, points, "{stem} at order {order}");
            }
        }
    }
}

#[test]
fn maps_give_their_shared_points_and_words() {
    let Some(sources) = Sources::find() else {
        return;
    };
    let table = sources.table("| mesh | ranks |");
    assert_eq!(table.len(), 6);
    for (stem, row) in table {
        let sharing = sharing(&sources.meshes(stem)[0], row[0] as u32, 7);
        assert_eq!([sharing.totals().shared_points, words(&sharing)], row[1..], "{stem}");
    }
}

#[test]
fn the_ids_of_the_ranks_are_shared_as_counted() {
    let Some(sources) = Sources::find() else {
        return;
    };
    for stem in ["ethier", "eddy2d", "conj_ht", "singlerod", "pb146"] {
        let mesh = sources.without_keys(stem);
        let (numbering, parts) = (Numbering::new(&mesh).unwrap(), partition(&mesh, 12).unwrap());
        let mut holders = HashMap::<i64, u64>::new();
        for elements in parts.elements_by_rank() {
            for id in BTreeSet::from_iter(numbering.select(&elements).ids(3).unwrap()) {
                *holders.entry(id).or_default() += 1;
            }
        }
        let sharing = MeshSharing::new(&mesh, &parts, 3).unwrap();
        assert_eq!(sharing.totals().unique_points, holders.len() as u64, "{stem}");
        assert_eq!(
            words(&sharing),
            holders.values().map(|count| count * (count - 1)).sum::<u64>(),
            "{stem}"
        );
    }
}

#[test]
fn bisection_shares_no_more_points_than_the_maps_of_nek5000() {
    let Some(sources) = Sources::find() else {
        return;
    };
    for (stem, row) in sources.table("| mesh | ranks |") {
        let shared = sharing(&sources.without_keys(stem), row[0] as u32, 7).totals().shared_points;
        assert!(shared <= row[1], "{stem} on {} ranks: {shared}", row[0]);
    }
}

#[test]
fn a_pebble_bed_is_balanced_and_consecutive_ranks_stay_together() {
    let Some(sources) = Sources::find() else {
        return;
    };
    let mesh = sources.without_keys("pb146");
    let direct = sharing(&mesh, 64, 7).totals().shared_points as f64;
    for ranks in [256, 8192, 32_768] {
        let parts = partition(&mesh, ranks).unwrap();
        let sizes = parts.sizes();
        assert_eq!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap(), 1);
        let nodes = parts.owners().iter().map(|owner| Rank(owner.0 / (ranks / 64))).collect();
        let nodes =
            MeshSharing::new(&mesh, &Partition::from_owners(nodes, 64).unwrap(), 7).unwrap();
        let ratio = nodes.totals().shared_points as f64 / direct;
        assert!(ratio < 1.15, "{ranks} ranks: {ratio}");
    }
}

#[test]
fn scaled_meshes_send_within_a_tenth_of_refined_ones() {
    let Some(sources) = Sources::find() else {
        return;
    };
    for (stem, factor, ranks) in [
        ("ethier", 16, 5),
        ("singlerod", 4, 6),
        ("eddy2d", 33, 9),
        ("conj_ht", 9, 4),
        ("pb146", 2, 24),
    ] {
        let mesh = sources.without_keys(stem);
        let refined = refine(&mesh, factor).unwrap();
        let real = sharing(&refined, ranks, 3);
        let scaled = MeshSharing::scaled(&mesh, ranks, 3, refined.elements() as u64).unwrap();
        let ratio = words(&scaled) as f64 / words(&real) as f64;
        assert!((0.9..1.1).contains(&ratio), "{stem}: {ratio}");
        assert_eq!(scaled.totals().local_points, real.totals().local_points, "{stem}");
        assert_eq!(scaled.totals().unique_points, real.totals().unique_points, "{stem}");
    }
}
