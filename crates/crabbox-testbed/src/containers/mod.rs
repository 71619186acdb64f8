//! Real containers and pods, from images that are made on the spot. Both need root, and a [`Testbed::privileged`].
//!
//! [`Testbed::privileged`]: crate::Testbed::privileged

mod cluster;
mod podman;

pub use self::cluster::Namespace;
pub use self::podman::Podman;

/// BusyBox, with `FROM_PIPE=yes` and a program `greet` on its `PATH`.
pub const IMAGE: &str = "localhost/box:1";
/// The same for a user who is not root and has no home.
pub const IMAGE_OF_NOBODY: &str = "localhost/nobody:1";
pub const IMAGE_WITHOUT_SHELL: &str = "localhost/no-shell:1";

const MAKE_IMAGES: &str = include_str!("images.sh");
