//! EC2's answers, as a tree that owns its text.

use crate::managed::Labels;

/// Deeper than any of EC2's answers.
const DEEPEST: usize = 32;

#[derive(Default)]
pub struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    pub fn parse(xml: &str) -> Option<Self> {
        Some(Self::from_node(roxmltree::Document::parse(xml).ok()?.root_element(), 0))
    }

    fn from_node(node: roxmltree::Node, depth: usize) -> Self {
        let children = node.children().filter(|child| child.is_element() && depth < DEEPEST);
        Self {
            name: node.tag_name().name().to_owned(),
            text: node.text().unwrap_or_default().trim().to_owned(),
            children: children.map(|child| Self::from_node(child, depth + 1)).collect(),
        }
    }

    /// The text at a path such as `instanceState/name`, or nothing.
    pub fn text(&self, path: &str) -> &str {
        self.at(path).map_or("", |element| &element.text)
    }

    /// The items of the list at a path.
    pub fn items(&self, path: &str) -> &[Element] {
        self.at(path).map_or(&[], |list| &list.children)
    }

    pub fn into_items(self, name: &str) -> Vec<Element> {
        self.children.into_iter().find(|child| child.name == name).unwrap_or_default().children
    }

    pub fn tags(&self) -> Labels {
        self.items("tagSet").iter().map(|tag| (tag.text("key").into(), tag.text("value").into())).collect()
    }

    fn at(&self, path: &str) -> Option<&Element> {
        path.split('/').try_fold(self, |element, name| element.children.iter().find(|child| child.name == name))
    }
}
