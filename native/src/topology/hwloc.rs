//! hwloc 2, loaded when it is first needed.
//!
//! Linking it would make every site's build depend on its headers, and could put a second copy beside the
//! one that the MPI library brings.

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::ptr::null_mut;

use libloading::os::unix::Library;

use super::TopologyError;

const NAMES: [&str; 2] = ["libhwloc.so.15", "libhwloc.15.dylib"];

/// `HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED`. One rank discovers for all, whose cgroups may differ.
const INCLUDE_DISALLOWED: c_ulong = 1;

/// Those of `hwloc_obj_type_t` that ranks share.
#[derive(Clone, Copy)]
pub(super) enum ObjectType {
    Package = 1,
    SecondLevelCache = 5,
    ThirdLevelCache = 6,
    NumaNode = 13,
}

type Pointer = *mut c_void;

/// `struct hwloc_obj` as far as its CPUs. All of hwloc 2 has this layout.
#[repr(C)]
struct Object {
    kind: c_int,
    subtype: Pointer,
    os_index: c_uint,
    name: Pointer,
    total_memory: u64,
    attributes: Pointer,
    depth: c_int,
    logical_index: c_uint,
    cousins_and_parent: [Pointer; 3],
    sibling_rank: c_uint,
    siblings: [Pointer; 2],
    arity: c_uint,
    children: [Pointer; 3],
    symmetric_subtree: c_int,
    memory_arity: c_uint,
    memory_first_child: Pointer,
    io_arity: c_uint,
    io_first_child: Pointer,
    misc_arity: c_uint,
    misc_first_child: Pointer,
    cpuset: Pointer,
}

macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        $library
            .get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name))
            .map_err(|_| TopologyError::Call(stringify!($name)))?($($argument),*)
    };
}

/// The process's own copy if it has one, since a second version would mix its symbols with that one's.
fn open() -> Result<Library, TopologyError> {
    let version = |library: &Library| {
        // SAFETY: every version declares it like this.
        Ok(unsafe { call!(library, hwloc_get_api_version() -> c_uint) } >> 16)
    };
    let library = match version(&Library::this()) {
        Ok(_) => Library::this(),
        Err::<_, TopologyError>(_) => {
            // SAFETY: loading hwloc runs no code that depends on us.
            let loaded = NAMES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok());
            loaded.ok_or(TopologyError::NoHwloc)?
        }
    };
    match version(&library)? {
        2 => Ok(library),
        other => Err(TopologyError::Version(other)),
    }
}

/// For each of `types`, the CPUs of each object, by the operating system's numbers.
pub(super) fn discover<const N: usize>(
    types: [ObjectType; N],
) -> Result<[Vec<Vec<u32>>; N], TopologyError> {
    let (library, mut topology) = (open()?, null_mut());
    // SAFETY: the declarations are those of hwloc.h, and the topology is used only until it is destroyed.
    unsafe {
        if call!(library, hwloc_topology_init(&mut topology => *mut Pointer) -> c_int) != 0 {
            return Err(TopologyError::Call("hwloc_topology_init"));
        }
        let read = || {
            call!(library, hwloc_topology_set_flags(topology => Pointer, INCLUDE_DISALLOWED => c_ulong) -> c_int);
            if call!(library, hwloc_topology_load(topology => Pointer) -> c_int) != 0 {
                return Err(TopologyError::Call("hwloc_topology_load"));
            }
            let mut found = [const { Vec::new() }; N];
            for (objects, kind) in found.iter_mut().zip(types) {
                *objects = objects_of(&library, topology, kind)?;
            }
            Ok(found)
        };
        let found = read();
        call!(library, hwloc_topology_destroy(topology => Pointer) -> ());
        found
    }
}

/// # Safety
/// `topology` has been loaded by `library`.
unsafe fn objects_of(
    library: &Library,
    topology: Pointer,
    kind: ObjectType,
) -> Result<Vec<Vec<u32>>, TopologyError> {
    let mut objects = Vec::new();
    // SAFETY: the declarations are those of hwloc.h. A depth that does not exist has no objects, and
    // objects of these types have a finite set of CPUs.
    unsafe {
        let depth = call!(library, hwloc_get_type_depth(topology => Pointer, kind as c_int => c_int) -> c_int);
        for index in 0.. {
            let object = call!(library, hwloc_get_obj_by_depth(topology => Pointer, depth => c_int, index => c_uint) -> *const Object);
            let Some(object) = object.as_ref() else { break };
            let (mut cpus, mut cpu) = (Vec::new(), -1);
            loop {
                cpu = call!(library, hwloc_bitmap_next(object.cpuset => Pointer, cpu => c_int) -> c_int);
                let Ok(cpu) = u32::try_from(cpu) else { break };
                cpus.push(cpu);
            }
            objects.push(cpus);
        }
    }
    Ok(objects)
}
