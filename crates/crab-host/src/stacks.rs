//! Keeps the stacks that guests run on from one call to the next. Mapping a new one is a third of a trivial call.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use wasmtime::{StackCreator, StackMemory};

use crate::lock;

/// A multiple of every page size in use.
const GUARD_BYTES: usize = 64 * 1024;

/// The free stacks of one engine, which always asks for the same size. There is at most one per level of a chain.
#[derive(Clone, Default)]
pub struct Stacks(Arc<Mutex<Vec<Mapping>>>);

/// A guard, then the stack.
struct Mapping(Range<usize>);

struct Loan {
    mapping: Option<Mapping>,
    lender: Stacks,
}

// SAFETY: a stack has one borrower at a time, is page-aligned, and has a guard beneath it. It is zeroed if asked.
unsafe impl StackCreator for Stacks {
    fn new_stack(&self, size: usize, zeroed: bool) -> wasmtime::Result<Box<dyn StackMemory>> {
        let used = if zeroed { None } else { lock(&self.0).pop() };
        let mapping = used.map_or_else(|| Mapping::new(size), Ok)?;
        Ok(Box::new(Loan { mapping: Some(mapping), lender: self.clone() }))
    }
}

impl Mapping {
    fn new(size: usize) -> rustix::io::Result<Self> {
        let length = GUARD_BYTES + size.next_multiple_of(GUARD_BYTES);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced, and the guard is part of the new mapping.
        unsafe {
            let start = mm::mmap_anonymous(std::ptr::null_mut(), length, access, MapFlags::PRIVATE)?;
            let mapping = Self(start as usize..start as usize + length);
            mm::mprotect(start, GUARD_BYTES, MprotectFlags::empty())?;
            Ok(mapping)
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no loan of it is left.
        let _ = unsafe { mm::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

// SAFETY: the ranges are those of a live mapping, made as `StackCreator` requires.
unsafe impl StackMemory for Loan {
    fn top(&self) -> *mut u8 {
        self.range().end as *mut u8
    }

    fn range(&self) -> Range<usize> {
        let Mapping(whole) = self.mapping.as_ref().expect("the mapping leaves only when the loan is dropped");
        whole.start + GUARD_BYTES..whole.end
    }

    fn guard_range(&self) -> Range<*mut u8> {
        let bottom = self.range().start;
        (bottom - GUARD_BYTES) as *mut u8..bottom as *mut u8
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(&self.lender.0).extend(self.mapping.take());
    }
}
