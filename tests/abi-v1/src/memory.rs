//! The three ways in which memory crosses the boundary.

use std::ffi::c_void;

use abi_stable::StableAbi;

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Slice<T> {
    data: *const T,
    len: usize,
}

pub type Bytes = Slice<u8>;

// SAFETY: a slice is a shared borrow, and reading it is `unsafe` on any thread.
unsafe impl<T: Sync> Send for Slice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slice<T> {}

impl<T> Slice<T> {
    pub const EMPTY: Self = Self::new(&[]);

    pub const fn new(items: &[T]) -> Self {
        Self { data: items.as_ptr(), len: items.len() }
    }

    pub unsafe fn read<'a>(self) -> &'a [T] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.data, self.len) }
    }
}

impl Bytes {
    pub const fn text(text: &str) -> Self {
        Self::new(text.as_bytes())
    }

    pub unsafe fn read_text<'a>(self) -> std::borrow::Cow<'a, str> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { self.read() };
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
    }
}

#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Handle(pub *mut c_void);

// SAFETY: every table requires that its handles work from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn new<T>(value: T) -> Self {
        Self(Box::into_raw(Box::new(value)).cast())
    }

    pub unsafe fn get<'a, T>(self) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*self.0.cast() }
    }

    pub unsafe fn get_mut<'a, T>(self) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.cast() }
    }

    pub unsafe fn free<T>(self) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(self.0.cast::<T>()) });
    }
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Sink<T> {
    context: Handle,
    put: unsafe extern "C" fn(context: Handle, item: T),
}

impl<T> Sink<T> {
    pub fn new<F: FnMut(T)>(receive: &mut F) -> Self {
        unsafe extern "C" fn put<T, F: FnMut(T)>(context: Handle, item: T) {
            // SAFETY: `context` is the closure that `new` was lent.
            unsafe { context.get_mut::<F>()(item) }
        }
        Self { context: Handle(std::ptr::from_mut(receive).cast()), put: put::<T, F> }
    }

    pub unsafe fn put(&self, item: T) {
        // SAFETY: the caller's promise.
        unsafe { (self.put)(self.context, item) }
    }
}
