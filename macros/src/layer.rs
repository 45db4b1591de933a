//! `#[derive(Layer)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Path, Result, Type, parse_quote};

pub fn expand(input: DeriveInput, mut luxel: Path) -> Result<TokenStream> {
    let (mut x, mut y): (Option<Type>, Option<Type>) = (None, None);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("layer")) {
        attribute.parse_nested_meta(|option| {
            match option.path.get_ident().map(ToString::to_string).as_deref() {
                Some("input") => x = Some(option.value()?.parse()?),
                Some("output") => y = Some(option.value()?.parse()?),
                Some("crate") => luxel = option.value()?.parse()?,
                _ => {
                    return Err(
                        option.error("expected `input = Type`, `output = Type` or `crate = path`")
                    );
                }
            }
            Ok(())
        })?;
    }
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "`Layer` can be derived only for a struct"));
    };
    let items = quote!(#luxel::derived);
    let [x, y] = [x, y].map(|given| given.unwrap_or_else(|| parse_quote!(#items::Tensor)));
    let children = data.fields.iter().map(listing).collect::<Result<Vec<_>>>()?;
    let (name, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    let label = name.to_string();
    Ok(quote! {
        impl #parameters #name #arguments #bounds {
            fn listed_children(&self) -> #items::Listing<'_> {
                let mut children = #items::Listing::new(#label);
                #(#children)*
                children
            }
        }

        #[automatically_derived]
        impl #parameters #items::Layer<#x, #y> for #name #arguments #bounds {
            fn setup(&self, rng: &mut #items::Rng) -> (#items::Params, #items::State) {
                self.listed_children().setup(rng)
            }

            fn apply(&self, x: &#x, ps: &#items::Params, st: &#items::State) -> #items::Result<(#y, #items::State)> {
                self.listed_children().apply(ps, st, |fields| self.forward(fields, x))
            }

            fn describe(&self) -> #items::Description {
                self.listed_children().describe()
            }
        }
    })
}

/// The statement that adds a field's layers or parameters to `children`.
fn listing(field: &Field) -> Result<TokenStream> {
    let mut add = Some(quote!(add));
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("layer")) {
        attribute.parse_nested_meta(|option| {
            add = match option.path.get_ident() {
                Some(name) if name == "skip" => None,
                Some(name) if name == "param" => Some(quote!(add_param)),
                _ => return Err(option.error("expected `skip` or `param`")),
            };
            Ok(())
        })?;
    }
    let member = field
        .ident
        .as_ref()
        .ok_or_else(|| Error::new_spanned(field, "a child layer needs a name"))?;
    let name = member.unraw().to_string();
    let is = |container: &str| matches!(&field.ty, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == container));
    let Some(add) = add else { return Ok(quote!()) };
    // An error about a field that is not a layer then points at that field.
    let at_field = Span::call_site().located_at(field.ty.span());
    let child = quote_spanned!(at_field=> child);
    Ok(if is("Option") {
        quote!(self.#member.iter().for_each(|#child| children.#add(#name.into(), #child));)
    } else if is("Vec") || matches!(field.ty, Type::Array(_)) {
        quote!(self.#member.iter().enumerate().for_each(|(index, #child)| children.#add(::std::format!("{}.{index}", #name).into(), #child));)
    } else {
        let child = quote_spanned!(at_field=> &self.#member);
        quote!(children.#add(#name.into(), #child);)
    })
}
