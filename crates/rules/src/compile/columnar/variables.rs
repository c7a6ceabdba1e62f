//! What each variable stands for, at the point that the translation has reached.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::replace,
    rc::Rc,
};

use rowstep_core::{TextPosition, Value};

use super::{Meaning, Object, SlotId, Term, TermKind};
use crate::compile::{
    ast::{Chunk, RESULT_VAR, VarId, VarKind},
    read_write_sets::ReadWriteSets,
};

/// Statements that all run for a row if the first does, unless the row returns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Region(usize);

#[derive(Clone, Copy, Default)]
pub(super) struct FrameId(usize);

/// The locals of the rules, of a module, or of one call of a function.
struct Frame<'a> {
    chunk: &'a Chunk,
    /// The variables of the chunk that are assigned after their declaration.
    reassigned: Rc<BTreeSet<VarId>>,
    /// For a function, the frame that has defined it.
    parent: Option<FrameId>,
    locals: BTreeMap<VarId, Binding<'a>>,
}

#[derive(Clone)]
struct Binding<'a> {
    content: Content<'a>,
    /// The region that has declared the variable.
    region: Region,
}

#[derive(Clone)]
enum Content<'a> {
    Slot(SlotId),
    /// A local that keeps its first value needs no slot for a constant or an input column.
    Constant(Value<'static>),
    Input(usize),
    Object(Object<'a>),
}

pub(super) struct Variables<'a> {
    frames: Vec<Frame<'a>>,
    pub frame: FrameId,
    pub region: Region,
    region_count: usize,
    /// Modules share these with the rules, by name.
    globals: BTreeMap<&'a str, Binding<'a>>,
    initial_columns: Vec<Option<usize>>,
}

impl<'a> Variables<'a> {
    pub fn new(main: &'a Chunk) -> Variables<'a> {
        let mut variables = Variables {
            frames: Vec::new(),
            frame: FrameId::default(),
            region: Region::default(),
            region_count: 1,
            globals: BTreeMap::new(),
            initial_columns: main.vars.iter().map(|var| var.input_column).collect(),
        };
        variables.enter_chunk(main);
        variables
    }

    /// The first slots are those of the main chunk's variables. They hold `OUT`, `TMP` and the
    /// value of an expression.
    pub fn slot_of_main(var: VarId) -> SlotId {
        SlotId(var.0)
    }

    pub fn into_initial_columns(self) -> Vec<Option<usize>> {
        self.initial_columns
    }

    /// A slot that is nil in every row.
    pub fn new_slot(&mut self) -> SlotId {
        self.initial_columns.push(None);
        SlotId(self.initial_columns.len() - 1)
    }

    /// Returns the region that was current.
    pub fn enter_region(&mut self) -> Region {
        self.region_count += 1;
        replace(&mut self.region, Region(self.region_count))
    }

    /// Whether every row gets here, unless it has returned from the rules.
    pub fn is_in_outermost_region(&self) -> bool {
        self.region == Region::default()
    }

    pub fn is_in_module(&self) -> bool {
        !std::ptr::eq(self.frames[self.frame.0].chunk, self.frames[0].chunk)
    }

    /// Starts the frame of a chunk, and returns the frame that was current.
    pub fn enter_chunk(&mut self, chunk: &'a Chunk) -> FrameId {
        self.enter(Frame {
            chunk,
            reassigned: Rc::new(ReadWriteSets::of(&chunk.body).reassigned),
            parent: None,
            locals: BTreeMap::new(),
        })
    }

    /// Starts the frame of a function that `parent` has defined, and returns the frame that was
    /// current.
    pub fn enter_function(&mut self, parent: FrameId) -> FrameId {
        let Frame {
            chunk, reassigned, ..
        } = &self.frames[parent.0];
        self.enter(Frame {
            chunk,
            reassigned: reassigned.clone(),
            parent: Some(parent),
            locals: BTreeMap::new(),
        })
    }

    fn enter(&mut self, frame: Frame<'a>) -> FrameId {
        self.frames.push(frame);
        replace(&mut self.frame, FrameId(self.frames.len() - 1))
    }

    /// Declares a local. Returns the assignment that gives it its value, if it needs one.
    pub fn declare(&mut self, var: VarId, meaning: Meaning<'a>) -> Option<(Option<SlotId>, Term)> {
        let keeps_value = !self.frames[self.frame.0].reassigned.contains(&var);
        let mut assignment = None;

        let content = match meaning {
            Meaning::Object(object) => Content::Object(object),
            Meaning::Value(term) => match term.kind {
                TermKind::Constant(value) if keeps_value => Content::Constant(value),
                TermKind::Input(column) if keeps_value => Content::Input(column),
                TermKind::Constant(Value::Null) => Content::Slot(self.new_slot()),
                _ => {
                    let slot = self.new_slot();
                    assignment = Some((Some(slot), term));
                    Content::Slot(slot)
                }
            },
        };

        let region = self.region;
        self.frames[self.frame.0]
            .locals
            .insert(var, Binding { content, region });
        assignment
    }

    /// `None` for the variables that always are in their slot of the main chunk.
    fn binding(&mut self, id: VarId) -> Option<&mut Binding<'a>> {
        let var = &self.frames[self.frame.0].chunk.vars[id];
        match var.kind {
            VarKind::Out | VarKind::Tmp => None,
            VarKind::Global if id == RESULT_VAR => None,
            VarKind::Global => {
                if !self.globals.contains_key(var.name.as_str()) {
                    let content = Content::Slot(self.new_slot());
                    let region = Region::default();
                    self.globals.insert(&var.name, Binding { content, region });
                }
                self.globals.get_mut(var.name.as_str())
            }
            VarKind::Local => {
                let mut frame = self.frame;
                while !self.frames[frame.0].locals.contains_key(&id) {
                    frame = self.frames[frame.0].parent?;
                }
                self.frames[frame.0].locals.get_mut(&id)
            }
        }
    }

    fn content(&mut self, var: VarId) -> Content<'a> {
        match self.binding(var) {
            Some(binding) => binding.content.clone(),
            None => Content::Slot(Variables::slot_of_main(var)),
        }
    }

    pub fn read(&mut self, var: VarId, position: TextPosition) -> Meaning<'a> {
        let kind = match self.content(var) {
            Content::Object(object) => return Meaning::Object(object),
            Content::Slot(slot) => TermKind::Slot(slot),
            Content::Constant(value) => TermKind::Constant(value),
            Content::Input(column) => TermKind::Input(column),
        };
        Meaning::Value(Term::new(kind, position))
    }

    /// The slot to assign a value to. `None` if the variable stands for an object.
    pub fn slot(&mut self, var: VarId) -> Option<SlotId> {
        match self.content(var) {
            Content::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    /// Lets a variable stand for an object from here on. Returns false if it cannot.
    pub fn assign_object(&mut self, var: VarId, object: Object<'a>) -> bool {
        let region = self.region;
        match self.binding(var) {
            Some(binding) if binding.region == region => {
                binding.content = Content::Object(object);
                true
            }
            _ => false,
        }
    }
}
