//! Random operations on the store and on a flat map of paths must give the same answers.

use std::collections::BTreeMap;

use futures_executor::block_on;
use proptest::{prelude::*, test_runner::RngSeed};
use rosterd_conformance::Memory;
use rosterd_plugin::{Declined, Node, Outcome, Path, Step, Write};

use crate::rig::{Instance, path};

/// Every node that exists, with its value; one with children has an empty value.
#[derive(Clone, Default, PartialEq, Debug)]
struct Model(BTreeMap<Vec<String>, String>);

/// None is an error.
type Stop = Option<Declined>;

fn names(path: &Path) -> Vec<String> {
    path.names().map(Into::into).collect()
}

impl Model {
    fn below(&self, at: &[String]) -> Vec<(Vec<String>, String)> {
        self.0
            .iter()
            .filter_map(|(path, value)| Some((path.strip_prefix(at)?.to_vec(), value.clone())))
            .collect()
    }

    fn remove(&mut self, at: &[String]) -> i64 {
        self.0.extract_if(.., |path, _| path.starts_with(at)).count().min(1) as i64
    }

    fn make_room(&mut self, at: &[String]) -> Result<(), Stop> {
        let blocked =
            (2..at.len()).any(|depth| !self.0.entry(at[..depth].to_vec()).or_default().is_empty());
        if blocked { Err(None) } else { Ok(()) }
    }

    fn graft(&mut self, at: &[String], node: &Node) {
        self.0.insert(at.to_vec(), node.text().unwrap_or_default().into());
        node.children()
            .iter()
            .for_each(|(name, child)| self.graft(&[at, &[name.to_string()]].concat(), child));
    }

    fn value(&mut self, at: &[String]) -> Result<&mut String, Stop> {
        self.make_room(at)?;
        if self.below(at).len() > 1 {
            Err(None)
        } else {
            Ok(self.0.entry(at.to_vec()).or_default())
        }
    }

    fn step(&mut self, at: &[String], step: &Step) -> Result<i64, Stop> {
        let (present, mismatch) = (self.0.contains_key(at), Err(Some(Declined::Mismatch)));
        match step {
            Step::Set(value) => *self.value(at)? = String::from_utf8(value.clone()).unwrap(),
            Step::Replace(node) => {
                self.make_room(at)?;
                self.remove(at);
                self.graft(at, node);
            }
            Step::Append(node) => {
                let next = 1 + self
                    .below(at)
                    .iter()
                    .filter_map(|(rest, _)| rest.first()?.parse().ok())
                    .max()
                    .unwrap_or(0);
                return self
                    .step(&[at, &[i64::to_string(&next)]].concat(), &Step::Replace(node.clone()))
                    .map(|_| next);
            }
            Step::Delete => return Ok(self.remove(at)),
            Step::Move(_) if !present => return Err(Some(Declined::Absent)),
            Step::Move(to) if self.0.contains_key(&names(to)) => return Err(None),
            Step::Move(to) => {
                let moved = self.below(at);
                self.remove(at);
                self.make_room(&names(to))?;
                self.0.extend(
                    moved.into_iter().map(|(rest, value)| ([names(to), rest].concat(), value)),
                );
            }
            Step::Add(_) | Step::Take(_) if !self.0.contains_key(&at[..2]) => {
                return Err(Some(Declined::Absent));
            }
            Step::Add(amount) | Step::Take(amount) => {
                let (value, takes) = (self.value(at)?, matches!(step, Step::Take(_)));
                let old: i64 = if value.is_empty() { 0 } else { value.parse().or(Err(None))? };
                if takes && old < *amount {
                    return Err(Some(Declined::TooFew));
                }
                let new = old.checked_add(if takes { -amount } else { *amount }).ok_or(None)?;
                *value = new.to_string();
                return Ok(new);
            }
            Step::IfValue(value)
                if self.below(at) != [(vec![], String::from_utf8(value.clone()).unwrap())] =>
            {
                return mismatch;
            }
            Step::IfAbsent if present => return mismatch,
            Step::IfPresent if !present => return mismatch,
            Step::IfValue(_) | Step::IfNode(_) | Step::IfAbsent | Step::IfPresent => {}
        }
        Ok(0)
    }

    fn write(&mut self, write: &Write) -> Option<Outcome> {
        let mut after = self.clone();
        match write.steps.iter().map(|(at, step)| after.step(&names(at), step)).collect() {
            Ok(numbers) => {
                *self = after;
                Some(Outcome::Done(numbers))
            }
            Err(stop) => stop.map(Outcome::Declined),
        }
    }
}

fn any_path() -> impl Strategy<Value = Path> {
    "/files/[xy](/[ab12]){0,2}".prop_map(|text| path(&text))
}

fn any_step() -> impl Strategy<Value = (Path, Step)> {
    let value = || "|-?[0-9]|text".prop_map(String::into_bytes);
    let node = || {
        value().prop_map(Node::from).prop_recursive(2, 6, 3, |child| {
            prop::collection::vec(("[ab12]", child), 0..3).prop_map(Node::from_iter)
        })
    };
    let step = prop_oneof![
        3 => value().prop_map(Step::Set),
        2 => node().prop_map(Step::Replace),
        1 => node().prop_map(Step::Append),
        2 => Just(Step::Delete),
        2 => any_path().prop_map(Step::Move),
        8 => prop_oneof![9 => -9..9i64, 1 => Just(i64::MAX)].prop_map(Step::Add),
        2 => (0..5i64).prop_map(Step::Take),
        1 => prop_oneof![value().prop_map(Step::IfValue), Just(Step::IfAbsent), Just(Step::IfPresent)],
    ];
    let apart = |(from, step): &(Path, Step)| !matches!(step, Step::Move(to) if to.starts_with(from) || from.starts_with(to));
    (any_path(), step).prop_filter("a move into itself", apart)
}

fn view(instance: &Instance, at: &Path) -> Vec<(Vec<String>, String)> {
    let mut model = Model::default();
    block_on(instance.store.get(at)).unwrap().found().inspect(|node| model.graft(&[], node));
    model.below(&[])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn the_store_agrees_with_the_model(
        turns in prop::collection::vec((prop::collection::vec(any_step(), 1..3), any_path(), 0..30), 1..60),
    ) {
        let (memory, folder, mut model) = (Memory::default(), tempfile::tempdir().unwrap(), Model::default());
        let mut server = Instance::new(&memory, Some(folder.path()));
        for (steps, read, restart) in turns {
            let write = Write { steps };
            prop_assert_eq!(server.write(write.clone()).ok(), model.write(&write), "{:?}", write);
            if restart == 0 {
                drop(server);
                server = Instance::new(&memory, Some(folder.path()));
            }
            prop_assert_eq!(view(&server, &read), model.below(&names(&read)));
        }
        let records = |instance| view(instance, &path("/files")).into_iter().skip(1).collect::<Vec<_>>();
        prop_assert_eq!(records(&server), model.below(&["files".into()]));
        server.store.close();
        prop_assert_eq!(records(&Instance::new(&memory, None)), model.below(&["files".into()]));
    }
}
