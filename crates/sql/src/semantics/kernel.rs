//! The internal functions that rewrites put into a plan.

use std::{fmt::Debug, hash::Hash, ops::Range};

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use datafusion::{
    common::ScalarValue,
    error::Result,
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
        interval_arithmetic::Interval, preimage::PreimageResult, simplify::SimplifyContext,
    },
};

/// A function from whole arrays to an array. Its arguments are never coerced.
pub(crate) trait Kernel: Debug + Eq + Hash + Send + Sync + Sized + 'static {
    fn name(&self) -> &str;

    fn result_type(&self, argument_types: &[DataType]) -> Result<DataType>;

    /// All arguments have the same length.
    fn evaluate(&self, arguments: &[ArrayRef], result_type: &DataType) -> Result<ArrayRef>;

    /// The arguments for which the result equals `constant`, if they are one range. A comparison
    /// with the constant is then made on the argument, and the function is not called.
    fn preimage(
        &self,
        _argument_type: &DataType,
        _constant: &ScalarValue,
    ) -> Option<Range<ScalarValue>> {
        None
    }

    fn into_function(self) -> ScalarUDF {
        ScalarUDF::new_from_impl(KernelFunction {
            kernel: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }

    fn call(self, arguments: Vec<Expr>) -> Expr {
        self.into_function().call(arguments)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct KernelFunction<K> {
    kernel: K,
    signature: Signature,
}

impl<K: Kernel> ScalarUDFImpl for KernelFunction<K> {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        self.kernel.result_type(arg_types)
    }

    fn preimage(
        &self,
        args: &[Expr],
        constant: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        if let ([argument], Some(constant)) = (args, constant.as_literal())
            && let Some(range) = self
                .kernel
                .preimage(&context.get_data_type(argument)?, constant)
        {
            return Ok(PreimageResult::Range {
                expr: argument.clone(),
                interval: Box::new(Interval::try_new(range.start, range.end)?),
            });
        }
        Ok(PreimageResult::None)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.iter().map(|arg| arg.to_array(call.number_rows));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let result = self.kernel.evaluate(&arguments, call.return_type())?;
        Ok(ColumnarValue::Array(result))
    }
}
