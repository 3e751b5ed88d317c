//! Edits block maps, lists and scalars, whose entries are whole lines.

use rosterd_plugin::Node;

use crate::{
    edit::{Context, Editor, Fate, Plan},
    spell,
    syntax::{Entry, Form, written},
};

impl<'t> Editor<'_, 't> {
    pub fn block(&mut self, parent: &Entry, plan: &Plan, context: Context) {
        let (style, old_column) = (self.style, self.style.column(parent.syntax.body));
        let turns_map = parent.syntax.form.is_list() && !plan.is_list;
        // A list may be level with its key, but a map may not.
        let level = turns_map
            && context == Context::Block { column: old_column }
            && parent.at < parent.syntax.body;
        let column = old_column + if level { style.step } else { 0 };
        let mut after_kept_lines = false;
        for &(entry, fate) in &plan.old {
            match fate {
                Fate::Stays => {}
                Fate::Goes => self.remove_entry(entry, after_kept_lines),
                Fate::Becomes(node) if turns_map => self.number_item(entry, node, column),
                Fate::Becomes(node) => self.node(entry, node, Context::Block { column }),
            }
            if !matches!(fate, Fate::Goes) {
                after_kept_lines = self.keeps_blank_lines(entry);
            }
        }
        let Some(&(last, _)) = plan.old.last().filter(|_| !plan.new.is_empty()) else { return };
        let mut apart = plan.old.len() > 1 && self.splices.is_set_apart(last.at, "#");
        let mut lines = String::new();
        for &(name, node) in &plan.new {
            // One collection's records are no model for those of another.
            let model = spell::model(Some(parent), name).filter(|_| !parent.name.is_empty());
            let entry = style.block_entry((name, node), plan.is_list, column, model);
            apart &= node.value().is_none() || !last.children.is_empty();
            lines += if apart && !std::mem::take(&mut after_kept_lines) { "\n" } else { "" };
            lines += &entry;
        }
        self.splices.insert(self.after_entry(last), lines);
    }

    /// Turns `- item` into `2: item`, with the key in `column`.
    fn number_item(&mut self, entry: &Entry, node: &Node, column: usize) {
        let padding = " ".repeat(column - self.style.column(entry.at));
        self.splices.replace(entry.at..entry.syntax.mark, format!("{padding}{}:", entry.name));
        let on_one_line = self.splices.next_line(entry.at) > entry.syntax.end;
        if on_one_line && !entry.syntax.form.is_block() {
            self.node(entry, node, Context::Block { column });
        } else {
            // Its lines may not be indented enough for the new column.
            self.rewrite(entry, node, Context::Block { column });
        }
    }

    /// The line after an entry and after the comments that are indented as part of it.
    fn after_entry(&self, entry: &Entry) -> usize {
        let (column, text) = (self.style.column(entry.at), self.style.text);
        let mut after = self.splices.next_line(entry.syntax.end);
        let mut next = after;
        for line in text[after..].split_inclusive('\n') {
            let content = line.trim_ascii_start();
            next += line.len();
            if content.starts_with('#') && line.len() - content.len() > column {
                after = next;
            } else if !content.is_empty() {
                break;
            }
        }
        after
    }

    /// Whether an entry ends in a `|+` scalar, to which any blank line that follows would belong.
    fn keeps_blank_lines(&self, entry: &Entry) -> bool {
        match entry.syntax.form {
            Form::BlockScalar => self.block_header(entry).contains('+'),
            form => {
                form.is_block()
                    && written(entry).last().is_some_and(|last| self.keeps_blank_lines(last))
            }
        }
    }

    fn remove_entry(&mut self, entry: &Entry, after_kept_lines: bool) {
        self.spoil(entry);
        let (mut after, splices) = (self.after_entry(entry), &mut *self.splices);
        if splices.indentation(entry.at).is_none() {
            // It shares its line with the dash of its parent.
            return splices.remove(
                splices.space_before(entry.at)..splices.line_end(splices.line_start(after - 1)),
            );
        }
        let start = splices.line_start(entry.at);
        if !after_kept_lines {
            return splices.remove_lines(start..after);
        }
        while after < splices.text().len() && splices.rest_of_line(after).is_empty() {
            after = splices.next_line(after);
        }
        splices.remove(start..after);
    }

    /// The `|` or `>` of a block scalar, with its indicators.
    pub fn block_header(&self, entry: &Entry) -> &'t str {
        self.style.text[entry.syntax.body..].split_ascii_whitespace().next().unwrap_or_default()
    }

    /// Puts a new text in a block scalar if it can stand in one, and says whether it did.
    pub fn refill_block_scalar(&mut self, entry: &Entry, wanted: &Node) -> bool {
        let syntax = &entry.syntax;
        let is_block = syntax.form == Form::BlockScalar
            && !syntax.tagged
            && !entry.value.trim_ascii().is_empty();
        let Some(text) = wanted.text().filter(|_| is_block) else { return false };
        let (header, lines) = (self.block_header(entry), text.strip_suffix('\n').unwrap_or(text));
        let printable = !lines.contains(|c| c != '\n' && spell::needs_escape(c));
        if !printable
            || lines.is_empty()
            || lines.trim() != lines
            || header.contains(|c: char| c.is_ascii_digit())
        {
            return false;
        }
        let kind = if lines.contains('\n') { "|" } else { &header[..1] };
        let chomping = if lines.len() == text.len() { "-" } else { "" };
        self.splices.replace(syntax.body..syntax.body + header.len(), format!("{kind}{chomping}"));
        let first = self.splices.next_line(syntax.body);
        let old = &self.style.text[first..];
        let leading_space = old.len() - old.trim_start_matches([' ', '\r', '\n']).len();
        let indentation = " ".repeat(self.style.column(first + leading_space));
        let indent =
            |line: &str| format!("{}{line}\n", if line.is_empty() { "" } else { &indentation });
        self.splices.replace(
            first..self.splices.next_line(syntax.end),
            lines.split('\n').map(indent).collect::<String>(),
        );
        true
    }
}
