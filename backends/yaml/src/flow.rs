//! Edits `{}` and `[]`, whose entries are parted by commas.

use crate::{
    edit::{Context, Editor, Fate, Plan},
    spell,
    syntax::{Entry, Form, skip_space},
};

impl Editor<'_, '_> {
    pub fn flow(&mut self, parent: &Entry, plan: &Plan) {
        let (open, close) = (parent.syntax.body, parent.syntax.end - 1);
        let turns_map = parent.syntax.form.is_list() && !plan.is_list;
        if turns_map {
            self.splices.replace(open..open + 1, "{");
            self.splices.replace(close..close + 1, "}");
        }
        let last_kept = plan.old.iter().rposition(|(_, fate)| !matches!(fate, Fate::Goes));
        for (index, &(entry, fate)) in plan.old.iter().enumerate() {
            match fate {
                Fate::Stays => {}
                Fate::Goes => {
                    self.remove_flow_entry(entry, last_kept.is_some_and(|kept| kept < index))
                }
                Fate::Becomes(node) => {
                    if turns_map {
                        let quote = if self.style.is_json { "\"" } else { "" };
                        self.splices.insert(entry.at, format!("{quote}{}{quote}: ", entry.name));
                    }
                    if turns_map && entry.syntax.form == Form::FlowPair {
                        self.rewrite(entry, node, Context::Flow);
                    } else {
                        self.node(entry, node, Context::Flow);
                    }
                }
            }
        }
        self.finish_flow(parent, plan, last_kept.map(|kept| plan.old[kept].0));
    }

    /// Adds the new entries after the last that is `kept`, and sets the comma after that one.
    fn finish_flow(&mut self, parent: &Entry, plan: &Plan, kept: Option<&Entry>) {
        let last = plan.old.last().map(|&(last, _)| last);
        let trailing_comma = last.is_some_and(|last| self.comma_after(last).is_some());
        let mut at = parent.syntax.body + 1;
        if let Some(kept) = kept {
            at = self.comma_after(kept).map_or(kept.syntax.end, |comma| comma + 1);
            match (self.comma_after(kept), trailing_comma || !plan.new.is_empty()) {
                (Some(comma), false) => self.splices.remove(comma..at),
                // In `{a:}` a comma right after the colon would join the key.
                (None, true) if kept.syntax.end == kept.syntax.mark => {
                    self.splices.insert(at, " ,")
                }
                (None, true) => self.splices.insert(at, ","),
                _ => {}
            }
        }
        if plan.new.is_empty() {
            return;
        }
        let indentation = last.and_then(|last| self.splices.indentation(last.at));
        let lead = indentation.map_or(" ".into(), |indentation| format!("\n{indentation}"));
        let spell = |&new: &(&str, _)| {
            self.style.flow_entry(new, plan.is_list, spell::model(Some(parent), new.0))
        };
        let entries = plan.new.iter().map(spell).collect::<Vec<_>>().join(&format!(",{lead}"));
        let lead = if kept.is_some() || indentation.is_some() { &lead } else { "" };
        if indentation.is_some() && self.ends_line(at) {
            at = self.splices.line_end(at);
        }
        self.splices
            .insert(at, format!("{lead}{entries}{}", if trailing_comma { "," } else { "" }));
    }

    fn comma_after(&self, entry: &Entry) -> Option<usize> {
        let next = skip_space(self.style.text, entry.syntax.end);
        self.style.text[next..].starts_with(',').then_some(next)
    }

    /// Whether nothing but a comment follows `at` on its line.
    fn ends_line(&self, at: usize) -> bool {
        self.style.text[at..].trim_start_matches([' ', '\t']).starts_with(['#', '\r', '\n'])
    }

    /// Removes an entry and its comma, with the space before it if no kept entry comes later.
    fn remove_flow_entry(&mut self, entry: &Entry, in_tail: bool) {
        self.spoil(entry);
        let end = self.comma_after(entry).map_or(entry.syntax.end, |comma| comma + 1);
        let (ends_line, splices) = (self.ends_line(end), &mut *self.splices);
        let starts_line = splices.indentation(entry.at).is_some();
        splices.remove(if starts_line && ends_line {
            splices.line_start(entry.at)..splices.next_line(end)
        } else if !starts_line && (in_tail || ends_line) {
            splices.space_before(entry.at)..end
        } else {
            entry.at..splices.text().len() - splices.text()[end..].trim_start_matches(' ').len()
        });
    }
}
