//! Luxel's derive macros. Use them through `luxel`, `luxel-core` or `luxel-layers`.

#![forbid(unsafe_code)]

mod layer;
mod tree;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, Path, Result, parse_quote};

/// Makes a struct a `Tree`, with its fields' names in the paths of its tensors.
///
/// - `#[tree(skip)]` on a field carries it along unchanged, for values that are not tensors. It
///   must be `PartialEq`, since a compiled function is traced again for each of its values.
/// - `#[tree(ignore)]` does the same for a field that cannot be compared. A compiled function takes
///   it to be the same in every call.
/// - `#[tree(crate = path)]` on the struct says where the trait is, if the dependency is renamed.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    derive(input, tree::expand, parse_quote!(::luxel_core))
}

/// Makes a struct a `Tree`, with its fields' names in the paths of its tensors.
///
/// - `#[tree(skip)]` on a field carries it along unchanged, for values that are not tensors. It
///   must be `PartialEq`, since a compiled function is traced again for each of its values.
/// - `#[tree(ignore)]` does the same for a field that cannot be compared. A compiled function takes
///   it to be the same in every call.
/// - `#[tree(crate = path)]` on the struct says where the trait is, if the dependency is renamed.
#[proc_macro_derive(FacadeTree, attributes(tree))]
pub fn derive_tree_for_facade(input: TokenStream) -> TokenStream {
    derive(input, tree::expand, parse_quote!(::luxel))
}

/// Makes a struct of child layers a `Layer`. It needs a method
/// `fn forward(&self, this: &Fields, x: &X) -> Result<Y>`; `Fields` has an example.
///
/// - `#[layer(skip)]` on a field marks it as not a layer.
/// - `#[layer(param)]` marks a `Parameter`, which is a bare tensor to train.
/// - `#[layer(input = X, output = Y)]` on the struct sets those types, which are `Tensor` by default.
/// - `#[layer(crate = path)]` on the struct says where Luxel is, if the dependency is renamed.
#[proc_macro_derive(Layer, attributes(layer))]
pub fn derive_layer(input: TokenStream) -> TokenStream {
    derive(input, layer::expand, parse_quote!(::luxel_layers))
}

/// Makes a struct of child layers a `Layer`. It needs a method
/// `fn forward(&self, this: &Fields, x: &X) -> Result<Y>`; `Fields` has an example.
///
/// - `#[layer(skip)]` on a field marks it as not a layer.
/// - `#[layer(param)]` marks a `Parameter`, which is a bare tensor to train.
/// - `#[layer(input = X, output = Y)]` on the struct sets those types, which are `Tensor` by default.
/// - `#[layer(crate = path)]` on the struct says where Luxel is, if the dependency is renamed.
#[proc_macro_derive(FacadeLayer, attributes(layer))]
pub fn derive_layer_for_facade(input: TokenStream) -> TokenStream {
    derive(input, layer::expand, parse_quote!(::luxel))
}

fn derive(
    input: TokenStream,
    expand: fn(DeriveInput, Path) -> Result<proc_macro2::TokenStream>,
    default_crate: Path,
) -> TokenStream {
    let expansion = syn::parse(input).and_then(|input| expand(input, default_crate));
    expansion.unwrap_or_else(Error::into_compile_error).into()
}
