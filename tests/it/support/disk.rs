//! Disks that fill up and files that rot.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Run, World, sha256};

/// A small file system of the test's own. The test must run in [`super::with_own_mounts`].
pub struct Disk(PathBuf);

impl Disk {
    /// Takes the place of a folder, with the same contents.
    pub fn under(world: &World, folder: &str, mebibytes: u32) -> Self {
        let mount = format!(
            "mkdir -p {folder}; mv {folder} moved; mkdir {folder}
            mount -t tmpfs -o size={mebibytes}m,nr_inodes=1500,mode=755 none {folder}
            cp -a moved/. {folder}; rm -rf moved; mkdir {folder}/filler"
        );
        world.sh(mount).ok();
        Self(world.path(folder))
    }

    /// Takes every free block and inode.
    pub fn fill(&self) {
        let filler = self.0.join("filler");
        let mut blocks = File::options().create(true).append(true).open(filler.join("blocks")).unwrap();
        while blocks.write_all(&[0; 1 << 16]).is_ok() {}
        let mut number = fs::read_dir(&filler).unwrap().count();
        while File::create(filler.join(number.to_string())).is_ok() {
            number += 1;
        }
        let space = rustix::fs::statvfs(&self.0).unwrap();
        assert_eq!((space.f_bavail, space.f_favail), (0, 0));
    }

    pub fn free(&self) {
        fs::read_dir(self.0.join("filler")).unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).output());
    }
}

/// Opens a read-only file to change it in place, as no program of ours would.
pub fn open_to_damage(path: &Path) -> File {
    let permissions = fs::metadata(path).unwrap().permissions();
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    let file = File::options().read(true).write(true).open(path).unwrap();
    file.set_permissions(permissions).unwrap();
    file
}

/// Changes one byte. Doing it again makes another wrong byte.
pub fn rot(path: &Path, offset: u64) {
    let (file, mut byte) = (open_to_damage(path), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0].wrapping_add(1)], offset).unwrap();
}

impl World {
    pub fn channel_path(&self, store: &str, channel: &str) -> PathBuf {
        self.path(format!("{store}/channels/{}", sha256(channel)))
    }

    pub fn ledger_path(&self, store: &str, channel: &str) -> PathBuf {
        self.path(format!("{store}/ledgers/{}", &self.read(self.channel_path(store, channel))[..64]))
    }

    /// The depot, bound by file modes even if the tests run as root.
    pub fn unprivileged_depot(&self, arguments: &str) -> Command {
        let mut command = self.command("unshare");
        command.args(["--user", "sealift-depot", "--store", "depot"]).args(arguments.split_whitespace());
        command
    }
}
