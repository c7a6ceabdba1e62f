//! `+`, `-`, `*` and `uRound` over whole columns of 64-bit integers.
//!
//! This is a shortcut within columnar evaluation for typical money arithmetic. If any row would
//! overflow, the shortcut returns `None`, and the general operators evaluate the expression again.
//! So this module never reports an error, and must give exactly the operators' results.

use std::iter::repeat;

use rowstep_core::{Block, ColumnType, Decimal, Rounding, Value};

use super::operators::BinaryOp;
use crate::{
    compile::columnar::{Term, TermKind},
    functions::Impl,
};

/// The largest scale for which `10^scale` fits an `i64`.
const MAX_SCALE: u8 = 18;

/// The numbers `units[i] / 10^scale`.
pub(super) struct FixedPointColumn {
    units: Vec<i64>,
    /// `None` for integers, which are a different type from decimals of scale 0.
    scale: Option<u8>,
    /// Empty if no value is NULL.
    is_null: Vec<bool>,
}

/// Whether an expression consists only of supported operations on exact columns and constants.
pub(super) fn supports(expr: &Term, block: &Block) -> bool {
    match &expr.kind {
        TermKind::Input(column) => {
            matches!(
                block.schema()[*column].ty,
                ColumnType::Integer | ColumnType::Decimal { .. }
            )
        }
        TermKind::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply, left, right) => {
            supports(left, block) && supports(right, block)
        }
        TermKind::Function(..) => {
            RoundCall::of(expr).is_some_and(|call| supports(call.number, block))
        }
        _ => Constant::of(expr).is_some(),
    }
}

struct Constant {
    units: i64,
    scale: Option<u8>,
}

impl Constant {
    fn of(expr: &Term) -> Option<Constant> {
        match expr.as_constant()? {
            Value::Integer(number) => Some(Constant {
                units: *number,
                scale: None,
            }),
            Value::Decimal(number) => Some(Constant {
                units: number.units_i64()?,
                scale: Some(number.scale),
            }),
            _ => None,
        }
    }
}

/// A call that rounds halves away from zero, to a constant number of places that is not negative.
struct RoundCall<'a> {
    number: &'a Term,
    places: u8,
}

impl RoundCall<'_> {
    fn of(expr: &Term) -> Option<RoundCall<'_>> {
        let TermKind::Function(function, args) = &expr.kind else {
            return None;
        };
        if !matches!(function.implementation, Impl::Round(Rounding::HalfAway)) {
            return None;
        }

        match &args[..] {
            [number] => Some(RoundCall { number, places: 0 }),
            [number, places] => {
                let Value::Integer(places) = places.as_constant()? else {
                    return None;
                };
                Some(RoundCall {
                    number,
                    places: u8::try_from(*places).ok()?,
                })
            }
            _ => None,
        }
    }
}

impl FixedPointColumn {
    /// Evaluates a supported expression for `rows`, which count from the block's row `first_row`.
    pub fn evaluate(
        expr: &Term,
        block: &Block,
        first_row: usize,
        rows: &[usize],
    ) -> Option<FixedPointColumn> {
        let column = match &expr.kind {
            TermKind::Input(column) => FixedPointColumn::read(block, *column, first_row, rows)?,
            TermKind::Binary(op, left, right) => {
                let left = FixedPointColumn::evaluate(left, block, first_row, rows)?;
                let right = FixedPointColumn::evaluate(right, block, first_row, rows)?;
                left.combine(*op, right)?
            }
            TermKind::Function(..) => {
                let call = RoundCall::of(expr)?;
                FixedPointColumn::evaluate(call.number, block, first_row, rows)?
                    .round(call.places)?
            }
            _ => {
                let Constant { units, scale } = Constant::of(expr)?;
                FixedPointColumn {
                    units: vec![units; rows.len()],
                    scale,
                    is_null: Vec::new(),
                }
            }
        };

        if column.places() > MAX_SCALE {
            return None;
        }
        Some(column)
    }

    fn read(
        block: &Block,
        column: usize,
        first_row: usize,
        rows: &[usize],
    ) -> Option<FixedPointColumn> {
        let (units, scale) = block
            .column(column)
            .units_i64(rows.iter().map(|row| first_row + row))?;
        let is_null = match block.arrays()[column].nulls() {
            Some(nulls) => rows
                .iter()
                .map(|row| nulls.is_null(first_row + row))
                .collect(),
            None => Vec::new(),
        };
        Some(FixedPointColumn {
            units,
            scale,
            is_null,
        })
    }

    fn places(&self) -> u8 {
        self.scale.unwrap_or(0)
    }

    /// Replaces each value by `operation(value, operand)`, which also says whether it overflowed.
    /// The loop has no early exit, so that it can be vectorized.
    #[inline(always)]
    fn update(
        &mut self,
        operands: impl Iterator<Item = i64>,
        operation: impl Fn(i64, i64) -> (i64, bool),
    ) -> Option<()> {
        let mut any_overflowed = false;
        for (units, operand) in self.units.iter_mut().zip(operands) {
            let (result, overflowed) = operation(*units, operand);
            *units = result;
            any_overflowed |= overflowed;
        }
        if any_overflowed { None } else { Some(()) }
    }

    /// `scale` is at least the column's current scale.
    fn rescale(&mut self, scale: Option<u8>) -> Option<()> {
        let added_places = scale.unwrap_or(0) - self.places();
        self.scale = scale;
        if added_places == 0 {
            return Some(());
        }

        let factor = 10i64.checked_pow(added_places.into())?;
        self.update(repeat(factor), i64::overflowing_mul)
    }

    fn combine(mut self, op: BinaryOp, mut other: FixedPointColumn) -> Option<FixedPointColumn> {
        // `None` is less than any `Some`, so this is `None` only for two integers.
        let common_scale = self.scale.max(other.scale);
        if op != BinaryOp::Multiply {
            self.rescale(common_scale)?;
            other.rescale(common_scale)?;
        } else if common_scale.is_some() {
            self.scale = Some(self.places() + other.places());
        }

        let operands = other.units.into_iter();
        match op {
            BinaryOp::Add => self.update(operands, i64::overflowing_add)?,
            BinaryOp::Subtract => self.update(operands, i64::overflowing_sub)?,
            _ => self.update(operands, i64::overflowing_mul)?,
        }

        if self.is_null.len() < other.is_null.len() {
            self.is_null.resize(other.is_null.len(), false);
        }
        for (is_null, other_is_null) in self.is_null.iter_mut().zip(other.is_null) {
            *is_null |= other_is_null;
        }
        Some(self)
    }

    /// Rounds halves away from zero.
    fn round(mut self, places: u8) -> Option<FixedPointColumn> {
        match self.scale {
            None => {}
            Some(scale) if scale <= places => self.rescale(Some(places))?,
            Some(scale) => {
                let divisor = 10i64.pow((scale - places).into());
                self.update(repeat(divisor), |units, divisor| {
                    let (plus_half, overflowed) =
                        units.overflowing_add(divisor / 2 * units.signum());
                    (plus_half / divisor, overflowed)
                })?;
                self.scale = Some(places);
            }
        }
        Some(self)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Value<'static> {
        if self.is_null.get(index) == Some(&true) {
            return Value::Null;
        }
        match self.scale {
            None => Value::Integer(self.units[index]),
            Some(scale) => Value::Decimal(Decimal {
                units: self.units[index].into(),
                scale,
            }),
        }
    }
}
