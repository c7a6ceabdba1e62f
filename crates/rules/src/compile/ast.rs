//! The tree of compiled rules. Every name in it is resolved.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use rowstep_core::{TextPosition, Value};

use super::{
    builtins::{BuiltinKind, ScriptBuiltin},
    types::InferredType,
};
use crate::{
    eval::operators::{BinaryOp, UnaryOp},
    functions::Function,
    lookup::LookupColumn,
};

/// Where a diagnostic points if it is about the text as a whole.
pub(crate) const START: TextPosition = TextPosition { line: 1, column: 1 };

/// A compiled text: rules, an expression, a script or a module.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chunk {
    pub body: Vec<Statement>,
    pub vars: Vec<Var>,
    /// The indexes of the input columns that are read.
    pub input_columns: Vec<usize>,
    /// The u-functions that this text or its modules name.
    pub functions: Vec<&'static Function>,
    /// The first use of each script builtin.
    pub builtins: Vec<BuiltinUse>,
    pub deleted_tables: Vec<String>,
    pub is_script: bool,
    pub uses_tmp: bool,
}

impl Chunk {
    pub fn var_ids(&self) -> impl Iterator<Item = VarId> + use<> {
        (0..self.vars.len()).map(VarId)
    }

    pub fn find_global(&self, name: &str) -> Option<VarId> {
        self.vars
            .iter()
            .position(|var| var.kind == VarKind::Global && var.name == name)
            .map(VarId)
    }

    /// Whether text that is only known during the run may read any column or variable.
    pub fn evaluates_text(&self) -> bool {
        self.functions
            .iter()
            .any(|function| function.evaluates_text())
    }

    pub fn needs_call_context(&self) -> bool {
        self.evaluates_text()
            || self
                .functions
                .iter()
                .any(|function| function.needs_context())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BuiltinUse {
    pub builtin: &'static ScriptBuiltin,
    pub position: TextPosition,
}

/// A Lua file that `require` loads.
#[derive(Debug)]
pub(crate) struct Module {
    pub file_name: String,
    pub chunk: Chunk,
}

/// An index into [`Chunk::vars`], or into any other vector with one item for each variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VarId(pub usize);

/// The variable that receives the value of an expression. It is the first variable of every chunk.
pub(crate) const RESULT_VAR: VarId = VarId(0);

impl<T> Index<VarId> for Vec<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: VarId) -> &T {
        &self[id.0]
    }
}

impl<T> IndexMut<VarId> for Vec<T> {
    #[inline]
    fn index_mut(&mut self, id: VarId) -> &mut T {
        &mut self[id.0]
    }
}

/// A local, a global, a field of `TMP` or a column of `OUT`.
#[derive(Clone, Debug)]
pub(crate) struct Var {
    pub name: String,
    pub kind: VarKind,
    /// For a column of `OUT`: the input column that it starts each row as.
    pub input_column: Option<usize>,
    pub first_seen: TextPosition,
    pub first_assigned: Option<TextPosition>,
    /// Whether it can change where type inference cannot follow: inside a function, or through
    /// `OUT[name]`.
    pub is_volatile: bool,
    /// The type at the end of a row. Type inference sets it.
    pub ty: InferredType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VarKind {
    Local,
    /// Assigned without `local`.
    Global,
    Tmp,
    Out,
}

/// One of the four predefined tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    In,
    Out,
    Tmp,
    Ref,
}

impl Record {
    pub const ALL: [Record; 4] = [Record::In, Record::Out, Record::Tmp, Record::Ref];

    pub fn from_name(name: &str) -> Option<Record> {
        Record::ALL.into_iter().find(|record| record.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Record::In => "IN",
            Record::Out => "OUT",
            Record::Tmp => "TMP",
            Record::Ref => "REF",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub kind: StatementKind,
    pub position: TextPosition,
}

impl Statement {
    /// The statement that assigns `value` to [`RESULT_VAR`].
    pub fn set_result(value: Expr) -> Statement {
        let position = TextPosition::default();
        let targets = vec![Expr::new(ExprKind::Var(RESULT_VAR), position)];
        Statement {
            kind: StatementKind::Assign {
                targets,
                values: vec![value],
            },
            position,
        }
    }

    /// If this statement defines a function: the function's variable and its body.
    pub fn as_function_definition(&self) -> Option<(VarId, &[Statement])> {
        let StatementKind::Assign { targets, values } = &self.kind else {
            return None;
        };
        let ExprKind::Closure(closure) = &values[0].kind else {
            return None;
        };
        Some((targets[0].as_var()?, &closure.body))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum StatementKind {
    Local {
        vars: Vec<VarId>,
        values: Vec<Expr>,
    },
    Assign {
        targets: Vec<Expr>,
        values: Vec<Expr>,
    },
    If {
        branches: Vec<Branch>,
        otherwise: Vec<Statement>,
    },
    Do(Vec<Statement>),

    // Only the VM runs the remaining kinds.
    Call(Expr),
    While {
        condition: Expr,
        body: Vec<Statement>,
    },
    Repeat {
        body: Vec<Statement>,
        until: Expr,
    },
    /// `bounds` holds the start, the end and, optionally, the step.
    NumericFor {
        var: VarId,
        bounds: Vec<Expr>,
        body: Vec<Statement>,
    },
    GenericFor {
        vars: Vec<VarId>,
        values: Vec<Expr>,
        body: Vec<Statement>,
    },
    Return(Vec<Expr>),
    Break,
    Goto(String),
    Label(String),
}

/// An `if` or an `elseif`.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub condition: Expr,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub position: TextPosition,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Literal(Value<'static>),
    /// `REF.name`, whose value is known at compile time.
    Param(Value<'static>),
    /// `IN.name`, as the index of the column.
    Input(usize),
    Var(VarId),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Unary(UnaryOp, Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    /// A call of a u-function.
    FunctionCall(&'static Function, Vec<Expr>),
    /// A call of `uLookup`. The arguments are the key and, optionally, the value for a miss.
    Lookup(Arc<LookupColumn>, Vec<Expr>),

    // Only the VM runs the remaining kinds.
    /// A string literal that is not UTF-8, such as `"[\128-\255]"`.
    Bytes(Vec<u8>),
    /// The first of a call's results, as parentheses select it in Lua.
    FirstResult(Box<Expr>),
    /// A call of `require`.
    Module(Arc<Module>),
    /// A record that is used as a table, or indexed by a computed name.
    Record(Record),
    /// One of Lua's own globals, such as `string` or `pairs`.
    LuaGlobal(&'static str),
    Builtin(&'static ScriptBuiltin),
    /// A u-function that is used as a value.
    Function(&'static Function),
    Index {
        table: Box<Expr>,
        key: Box<Expr>,
    },
    /// A call of anything but a u-function.
    Call {
        callee: Box<Expr>,
        args: Vec<Expr>,
    },
    MethodCall {
        receiver: Box<Expr>,
        method: String,
        args: Vec<Expr>,
    },
    Closure(Closure),
    Table(Vec<TableField>),
    Varargs,
}

#[derive(Clone, Debug)]
pub(crate) struct Closure {
    pub parameters: Vec<VarId>,
    pub has_varargs: bool,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub(crate) struct TableField {
    /// `None` for an item of a list.
    pub key: Option<Expr>,
    pub value: Expr,
}

impl TableField {
    /// The key, if there is one, and then the value.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.key.iter().chain([&self.value])
    }
}

impl Expr {
    pub fn new(kind: ExprKind, position: TextPosition) -> Expr {
        Expr { kind, position }
    }

    /// Whether the expression expands to any number of values at the end of a list.
    pub fn is_multi_value(&self) -> bool {
        matches!(
            self.kind,
            ExprKind::Call { .. } | ExprKind::MethodCall { .. } | ExprKind::Varargs
        )
    }

    pub fn as_var(&self) -> Option<VarId> {
        match self.kind {
            ExprKind::Var(id) => Some(id),
            _ => None,
        }
    }

    /// The value of a literal or a parameter.
    pub fn as_constant(&self) -> Option<&Value<'static>> {
        match &self.kind {
            ExprKind::Literal(value) | ExprKind::Param(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_constant_text(&self) -> Option<&str> {
        match self.as_constant()? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_builtin(&self) -> Option<BuiltinKind> {
        match self.kind {
            ExprKind::Builtin(builtin) => Some(builtin.kind),
            _ => None,
        }
    }

    /// For `table.name`: the table and the name.
    pub fn as_member(&self) -> Option<(&Expr, &str)> {
        let ExprKind::Index { table, key } = &self.kind else {
            return None;
        };
        let ExprKind::Literal(Value::Text(name)) = &key.kind else {
            return None;
        };
        Some((table, name))
    }

    /// For a member of Lua's library, such as `string.sub`: the two names.
    pub fn as_library_member(&self) -> Option<(&'static str, &str)> {
        let (table, name) = self.as_member()?;
        let ExprKind::LuaGlobal(library) = table.kind else {
            return None;
        };
        Some((library, name))
    }

    /// Whether this is `error` or `halt`, whose call never returns.
    pub fn is_error_or_halt(&self) -> bool {
        matches!(self.kind, ExprKind::LuaGlobal("error"))
            || self.as_builtin() == Some(BuiltinKind::Halt)
    }
}
