//! XML laid out as Grid Engine's is, since some clients read it line by line.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use quick_xml::escape::escape;

/// Where Grid Engine says that its schemas are. Nothing is fetched from there.
pub const SCHEMAS: &str = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas";

pub type Attributes<'a> = &'a [(&'a str, &'a str)];

pub struct Xml<'a> {
    out: &'a mut dyn Write,
    line: String,
    quote: char,
    /// In columns.
    pub indent: usize,
}

impl<'a> Xml<'a> {
    /// `qstat`'s form. `schema` is the name of its file.
    pub fn of_qstat(
        out: &'a mut dyn Write,
        root: &str,
        schema: &str,
        body: impl FnOnce(&mut Self) -> crate::Result<()>,
    ) -> crate::Result<()> {
        let namespace = format!("  xmlns:xsd=\"{SCHEMAS}/qstat/{schema}.xsd\"");
        Self::document(out, (root, &namespace), '"', 2, body)
    }

    /// The root's attributes are written as they are. Others get `quote` around their values.
    pub fn document(
        out: &'a mut dyn Write,
        (root, attributes): (&str, &str),
        quote: char,
        indent: usize,
        body: impl FnOnce(&mut Self) -> crate::Result<()>,
    ) -> crate::Result<()> {
        writeln!(out, "<?xml version='1.0'?>\n<{root}{attributes}>")?;
        let mut xml = Self {
            out,
            line: String::new(),
            quote,
            indent,
        };
        body(&mut xml)?;
        Ok(writeln!(xml.out, "</{root}>")?)
    }

    pub fn element<E: From<io::Error>>(
        &mut self,
        tag: &str,
        attributes: Attributes,
        body: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.start(tag, attributes);
        self.finish(&[">"])?;
        self.indent += 2;
        body(self)?;
        self.indent -= 2;
        self.line.extend(std::iter::repeat_n(' ', self.indent));
        Ok(self.finish(&["</", tag, ">"])?)
    }

    /// One `item` element for each of `items`, and nothing at all if there are none.
    pub fn list<T>(
        &mut self,
        (tag, item): (&str, &str),
        items: impl IntoIterator<Item = T>,
        body: impl Fn(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            return Ok(());
        }
        self.element(tag, &[], |xml| {
            items.try_for_each(|each| xml.element(item, &[], |xml| body(xml, each)))
        })
    }

    pub fn leaf(&mut self, tag: &str, text: impl Display) -> io::Result<()> {
        self.leaf_with(tag, &[], text)
    }

    pub fn leaves<T: Display>(
        &mut self,
        tag: &str,
        texts: impl IntoIterator<Item = T>,
    ) -> io::Result<()> {
        texts.into_iter().try_for_each(|text| self.leaf(tag, text))
    }

    /// Elements that all hold the same text.
    pub fn constants(&mut self, tags: &[&str], text: &str) -> io::Result<()> {
        tags.iter().try_for_each(|tag| self.leaf(tag, text))
    }

    pub fn leaf_with(
        &mut self,
        tag: &str,
        attributes: Attributes,
        text: impl Display,
    ) -> io::Result<()> {
        self.start(tag, attributes);
        self.line.push('>');
        write!(Escaping(&mut self.line), "{text}").map_err(io::Error::other)?;
        self.finish(&["</", tag, ">"])
    }

    pub fn empty(&mut self, tag: &str, attributes: Attributes) -> io::Result<()> {
        self.start(tag, attributes);
        self.finish(&["/>"])
    }

    fn start(&mut self, tag: &str, attributes: Attributes) {
        self.line.extend(std::iter::repeat_n(' ', self.indent));
        self.line.extend(["<", tag]);
        for &(name, value) in attributes {
            self.line.extend([" ", name, "="]);
            self.line.push(self.quote);
            push_escaped(&mut self.line, value);
            self.line.push(self.quote);
        }
    }

    fn finish(&mut self, last: &[&str]) -> io::Result<()> {
        self.line.extend(last.iter().copied());
        self.line.push('\n');
        let written = self.out.write_all(self.line.as_bytes());
        self.line.clear();
        written
    }
}

struct Escaping<'a>(&'a mut String);

impl fmt::Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        push_escaped(self.0, text);
        Ok(())
    }
}

/// XML 1.0 has no way to write most control characters, so they become U+FFFD.
fn push_escaped(line: &mut String, text: &str) {
    for letter in escape(text).chars() {
        match letter {
            '\t' | '\n' | '\r' | '\x7f'..='\u{9f}' => {
                line.push_str(&format!("&#{};", letter as u32));
            }
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => line.push(char::REPLACEMENT_CHARACTER),
            _ => line.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_control_characters_stay_text() {
        let mut out = Vec::new();
        Xml::document(&mut out, ("a", ""), '\'', 1, |xml| {
            Ok(xml.leaf_with("b", &[("c", "it's")], "</b>&\n\x1b[2J")?)
        })
        .unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap().lines().nth(2),
            Some(" <b c='it&apos;s'>&lt;/b&gt;&amp;&#10;\u{fffd}[2J</b>")
        );
    }
}
