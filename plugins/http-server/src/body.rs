//! The limits on a request's body that hold on every route: its speed, and the memory of all together.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

const BUDGET: usize = 256 << 20;
/// Large bodies leave a part of the budget free, so that ordinary forms are still served.
const BUDGET_FOR_LARGE_BODIES: usize = 192 << 20;
const LARGE_BODY: usize = 64 << 10;

const TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: f64 = 8192.0;

/// The bytes that handlers have read of the requests that they have yet to answer.
#[derive(Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
}

/// One request's part of the budget. Dropping it gives that back.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    size: AtomicUsize,
}

impl Reservation {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, size: AtomicUsize::new(0) }
    }

    fn grow(&self, bytes: usize) -> io::Result<()> {
        let size = self.size.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let used = self.budget.used.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let limit = if size > LARGE_BODY { BUDGET_FOR_LARGE_BODIES } else { BUDGET };
        if used > limit {
            return Err(io::Error::other("too much is being uploaded at once; try later"));
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.size.get_mut(), Ordering::Relaxed);
    }
}

/// A body that fails if it comes too slowly, or if the budget has no room for it.
pub(crate) struct LimitedBody {
    body: Incoming,
    reservation: Arc<Reservation>,
    /// It is set when the handler begins to read, and moves on as data comes.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl LimitedBody {
    pub fn new(body: Incoming, reservation: &Arc<Reservation>) -> Self {
        Self { body, reservation: Arc::clone(reservation), deadline: None }
    }
}

impl Body for LimitedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { body, reservation, deadline } = self.get_mut();
        let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(TIMEOUT)));
        let frame = match Pin::new(body).poll_frame(context) {
            Poll::Ready(Some(frame)) => frame.map_err(io::Error::other)?,
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending => {
                ready!(deadline.as_mut().poll(context));
                return Poll::Ready(Some(Err(io::Error::other("the body comes too slowly"))));
            }
        };
        let size = frame.data_ref().map_or(0, Bytes::len);
        reservation.grow(size)?;
        let later =
            deadline.deadline() + Duration::from_secs_f64(size as f64 / MIN_BYTES_PER_SECOND);
        deadline.as_mut().reset(later);
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
