//! One record in a draft.

use rosterd_plugin::{Key, Node, Result, json};

use crate::load::parse;

#[derive(Clone)]
pub enum Content {
    /// Not parsed, since no step has needed it.
    Json(String),
    Tree(Node),
}

#[derive(Clone, Default)]
pub struct Slot {
    /// None if the record is absent.
    pub content: Option<Content>,
    /// What the store has, once `content` may differ from it. Unknown if the key was not read.
    pub stored: Option<Option<String>>,
    pub changed: bool,
    /// Whether it was deleted on the way, even if it exists again.
    pub deleted: bool,
}

impl Slot {
    pub fn tree(&mut self, key: &Key) -> Result<Option<&mut Node>> {
        if let Some(Content::Json(json)) = &self.content {
            self.content = Some(Content::Tree(parse(key, json)?));
        }
        Ok(if let Some(Content::Tree(node)) = &mut self.content { Some(node) } else { None })
    }

    /// Runs `change` on the record, which it creates if it succeeds.
    pub fn change<T>(
        &mut self,
        key: &Key,
        change: impl FnOnce(&mut Node) -> Result<T>,
    ) -> Result<T> {
        let mut new = Node::EMPTY;
        let result = change(self.tree(key)?.unwrap_or(&mut new))?;
        self.content.get_or_insert(Content::Tree(new));
        self.changed = true;
        Ok(result)
    }

    pub fn delete(&mut self) -> bool {
        let existed = self.content.take().is_some();
        self.deleted |= existed;
        existed
    }

    pub fn check_size(&self, key: &Key) -> Result<()> {
        if let Some(Content::Tree(node)) = &self.content {
            json::record(node, key)?;
        }
        Ok(())
    }
}
