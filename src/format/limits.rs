//! Every ceiling on outside input. `docs/format.md` lists the same numbers.

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

pub const LABEL_BYTES: u64 = KIB;
pub const RELEASE_BYTES: u64 = 64 * KIB;
pub const ROOT_BYTES: u64 = 64 * KIB;
pub const ROOTS_IN_CHAIN: u32 = 1024;
pub const KEYS_IN_ROLE: usize = 32;
pub const SIGNATURE_BYTES: u64 = KIB;
/// A root is signed by the root keys of two versions.
pub const SIGNATURES_ON_DOCUMENT: u32 = 2 * KEYS_IN_ROLE as u32;
pub const SNAPSHOT_BYTES: u64 = 16 * MIB;
pub const PAGE_BYTES: u64 = 4 * MIB;
pub const PATH_BYTES: usize = 2 << 10;
pub const ROUTES: u64 = 20_000_000;
pub const VARIANTS: usize = 8;
pub const HEADERS: usize = 32;
pub const HEADER_BYTES: usize = 8 << 10;
pub const ABOUT_DEPTH: usize = 16;
pub const ABOUT_VALUES: usize = 1024;
/// The largest integer that every JSON reader holds exactly.
pub const INTEGER: u64 = (1 << 53) - 1;
pub const BLOB_BYTES: u64 = 1 << 40;
pub const TEMPLATE_BYTES: u64 = 64 * MIB;
pub const PIECE_BYTES: u64 = 8 * MIB;
pub const PARTS: u32 = 1_000_000;
/// 8 MiB.
pub const ZSTD_WINDOW_LOG: u32 = 23;
pub const REQUEST_HEAD_BYTES: usize = 16 << 10;
#[cfg(feature = "builder")]
pub const LOCK_FILE_BYTES: u64 = 256 * MIB;
#[cfg(feature = "builder")]
pub const SEALIFT_LOCK_BYTES: u64 = 4096 * MIB;
