//! A function that is compiled unless its caller asks otherwise.

use std::sync::Arc;

use luxel_compile::{Compiled, compile};
use luxel_core::{Result, Tree};

type Function<X, Y> = Arc<dyn Fn(&X) -> Result<Y> + Send + Sync>;

/// A function, as it is and compiled.
#[derive(Clone)]
pub struct Runner<X, Y> {
    pub eager: Function<X, Y>,
    pub compiled: Compiled<X, Y>,
}

impl<X: Tree + 'static, Y: Tree + 'static> Runner<X, Y> {
    pub fn new(f: impl Fn(&X) -> Result<Y> + Send + Sync + 'static) -> Self {
        let eager = Arc::new(f);
        Self { eager: eager.clone(), compiled: compile(move |x| eager(x)) }
    }

    pub fn call(&self, x: &X, is_eager: bool) -> Result<Y> {
        if is_eager { (self.eager)(x) } else { self.compiled.call(x) }
    }

    pub fn set_capacity(&mut self, plans: usize) {
        self.compiled = self.compiled.clone().capacity(plans);
    }
}
