//! A node's attributes, as its operator reads them.
//!
//! Reading takes an attribute away, so whatever is left is unknown to the operator, and is refused. Reading never
//! fails: a bad attribute joins the list of what is unsupported, and a stand-in is given, so that the list can
//! be completed. A kernel that was made from a stand-in never runs.

use luxel_core::internal::counted;
use std::fmt::Display;

use super::element::OnnxType;
use super::graph::Graph;
use super::unsupported::Unsupported;
use super::value::Value;

pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Value),
    Graph(Graph),
    /// One of a type that no supported operator takes.
    Other,
}

pub struct Attributes<'a> {
    pub operator: &'static str,
    pub opset: i64,
    /// The numbers of the node's inputs and outputs, with those that it leaves out in between.
    pub inputs: usize,
    pub outputs: usize,
    pub unread: Vec<(String, Attribute)>,
    pub unsupported: &'a mut Unsupported,
}

/// Defines a method that takes an attribute of one type.
macro_rules! readers {
    ($($method:ident: $variant:ident($type:ty), $noun:literal;)+) => {$(
        pub fn $method(&mut self, name: &str) -> Option<$type> {
            if let Attribute::$variant(value) = self.take(name)? {
                return Some(value);
            }
            self.refuse(format_args!("an attribute {name:?} that is not {}", $noun));
            None
        }
    )+};
}

impl Attributes<'_> {
    readers! {
        int: Int(i64), "an integer";
        float: Float(f32), "a float";
        text: Text(String), "a string";
        ints: Ints(Vec<i64>), "a list of integers";
        floats: Floats(Vec<f32>), "a list of floats";
        texts: Texts(Vec<String>), "a list of strings";
        tensor: Tensor(Value), "a tensor";
        graph: Graph(Graph), "a graph";
    }

    fn take(&mut self, name: &str) -> Option<Attribute> {
        let index = self.unread.iter().position(|(own, _)| own == name)?;
        Some(self.unread.swap_remove(index).1)
    }

    /// Lists the operator "with" something as unsupported.
    pub fn refuse(&mut self, what: impl Display) {
        self.unsupported.add(format!("{} with {what}", self.operator));
    }

    pub fn refuse_unread(mut self) {
        for (name, _) in std::mem::take(&mut self.unread) {
            self.refuse(format_args!("the attribute {name:?}"));
        }
    }

    pub fn required<T: Default>(
        &mut self,
        name: &str,
        read: fn(&mut Self, &str) -> Option<T>,
    ) -> T {
        if self.unread.iter().all(|(own, _)| own != name) {
            self.refuse(format_args!("no attribute {name:?}"));
        }
        read(self, name).unwrap_or_default()
    }

    pub fn int_or(&mut self, name: &str, default: i64) -> i64 {
        self.int(name).unwrap_or(default)
    }

    pub fn float_or(&mut self, name: &str, default: f32) -> f64 {
        self.float_where(name, default, f32::is_finite)
    }

    pub fn float_where(&mut self, name: &str, default: f32, is_valid: fn(f32) -> bool) -> f64 {
        let value = self.float(name).unwrap_or(default);
        if !is_valid(value) {
            self.refuse(format_args!("{name} = {value}"));
        }
        value.into()
    }

    /// An integer that must be one of those listed, of which the first is the default.
    pub fn int_among(&mut self, name: &str, allowed: &[i64]) -> i64 {
        let value = self.int_or(name, allowed[0]);
        if !allowed.contains(&value) {
            self.refuse(format_args!("{name} = {value}"));
        }
        value
    }

    pub fn flag(&mut self, name: &str, default: bool) -> bool {
        self.int_among(name, &[default.into(), (!default).into()]) == 1
    }

    pub fn positive(&mut self, name: &str) -> Option<usize> {
        let value = self.int(name)?;
        let positive = usize::try_from(value).ok().filter(|&value| value > 0);
        if positive.is_none() {
            self.refuse(format_args!("{name} = {value}"));
        }
        positive
    }

    /// What a string stands for. The first choice is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> T {
        let Some(text) = self.text(name) else { return choices[0].1 };
        let chosen = choices.iter().find(|(own, _)| *own == text);
        if chosen.is_none() {
            self.refuse(format_args!("{name} = {text:?}"));
        }
        chosen.unwrap_or(&choices[0]).1
    }

    pub fn element(&mut self, name: &str) -> Option<OnnxType> {
        let code = self.int(name)?;
        Some(self.unsupported.element(code).unwrap_or(OnnxType::F32))
    }

    /// A list that was an attribute before the opset `moved`, and has been an input since.
    pub fn ints_before(&mut self, moved: i64, name: &str) -> Option<Vec<i64>> {
        self.limit_inputs_before(moved, 1);
        if self.opset < moved { self.ints(name) } else { None }
    }

    /// Refuses the inputs that the operator took only from the opset `added` on.
    pub fn limit_inputs_before(&mut self, added: i64, most: usize) {
        let (inputs, opset) = (self.inputs, self.opset);
        if opset < added && inputs > most {
            self.refuse(format_args!("{} in opset {opset}", counted(inputs, "input")));
        }
    }
}
