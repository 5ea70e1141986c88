//! Gets parcels to any ranks with few messages, however many ranks they are for.
//!
//! Each round takes a parcel one digit of its remaining distance further, in base
//! [`fan_out`](crate::mpi::Limits::fan_out), as in Bruck's all-to-all. Up to that many ranks it goes directly.

use std::collections::BTreeMap;

use halocast_plan::units::Rank;

use crate::Error;
use crate::mpi::Communicator;

/// On the way, a parcel's words follow its origin, its destination and their number.
const HEADER_WORDS: usize = 3;

/// Delivers words by destination, and returns those that arrived, by origin.
pub(super) fn forward(
    communicator: &Communicator<'_>,
    outgoing: BTreeMap<Rank, Vec<u64>>,
) -> Result<BTreeMap<Rank, Vec<u64>>, Error> {
    let (here, ranks) = (
        u64::from(communicator.rank().0),
        u64::from(communicator.size()),
    );
    let base = u64::from(communicator.limits().fan_out);
    let mut held = Vec::new();
    for (to, words) in outgoing {
        held.extend([here, to.0.into(), words.len() as u64]);
        held.extend(words);
    }
    let mut stride = 1;
    while stride < ranks {
        let mut by_next: BTreeMap<Rank, Vec<u64>> = BTreeMap::new();
        for parcel in records(&held, HEADER_WORDS) {
            let digit = (parcel[1] + ranks - here) % ranks / stride % base;
            let next = Rank(((here + digit * stride) % ranks) as u32);
            by_next.entry(next).or_default().extend(parcel);
        }
        held = by_next.remove(&communicator.rank()).unwrap_or_default();
        for (_, parcels) in communicator.exchange_sparse(by_next.into_iter().collect())? {
            held.extend(parcels);
        }
        stride *= base;
    }
    let open = |parcel: &[u64]| (Rank(parcel[0] as u32), parcel[HEADER_WORDS..].to_vec());
    Ok(records(&held, HEADER_WORDS).map(open).collect())
}

/// Splits `words` into records, each a header that ends with the number of words that follow it.
pub(super) fn records(mut words: &[u64], header: usize) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || words.split_off(..header + *words.get(header - 1)? as usize))
}
