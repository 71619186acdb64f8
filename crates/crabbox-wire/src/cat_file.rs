//! Objects as `git cat-file --batch` prints them. The client reads its repository so, and the box a seed.

use std::io::{self, BufRead, Read};

use crate::ObjectKind;

/// Reading it gives the content of the current object.
pub struct CatFile<R>(io::Take<R>);

impl<R: BufRead> CatFile<R> {
    pub fn new(output: R) -> Self {
        Self(output.take(0))
    }

    /// Moves on to the next object that was asked for, and gives its kind and size; none if Git lacks it.
    pub fn next_object(&mut self) -> io::Result<Option<(ObjectKind, u64)>> {
        io::copy(&mut self.0, &mut io::sink())?;
        // A newline follows each content.
        let line = self.0.get_mut().lines().find(|line| !line.as_ref().is_ok_and(String::is_empty));
        let line = line.ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut words = line.split(' ').skip(1);
        let kind = words.next().and_then(|name| ObjectKind::ALL.into_iter().find(|kind| kind.name() == name));
        let header = kind.zip(words.next().and_then(|size| size.parse().ok()));
        self.0.set_limit(header.map_or(0, |(_, size)| size));
        Ok(header)
    }
}

impl<R: Read> Read for CatFile<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_that_are_unread_empty_or_missing_do_not_shift_the_next() {
        let mut objects = CatFile::new(&b"a tree 3\n\n\nx\nb blob 0\n\nc missing\nd blob 4\n\none\n"[..]);
        for header in [Some((ObjectKind::Tree, 3)), Some((ObjectKind::Blob, 0)), None, Some((ObjectKind::Blob, 4))] {
            assert_eq!(objects.next_object().unwrap(), header);
        }
        assert_eq!(io::read_to_string(&mut objects).unwrap(), "\none");
        assert_eq!(objects.next_object().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
