//! `#[derive(Layer)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Data, DeriveInput, Error, Field, GenericArgument, Index, Path, PathArguments, Result, Type,
    parse_quote,
};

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
    let Some(add) = add else { return Ok(quote!()) };
    let name = member.unraw().to_string();
    let adding = adding(&field.ty, &add);
    Ok(quote!({
        let (name, child) = (#name, &self.#member);
        #adding
    }))
}

/// The statements that add `child`, a reference to this type, or the items in it, under `name`.
fn adding(ty: &Type, add: &TokenStream) -> TokenStream {
    let numbered = quote!(let name = ::std::format!("{name}.{index}"););
    let list = |item: &Type| {
        let adding = adding(item, add);
        quote!(for (index, child) in child.iter().enumerate() { #numbered #adding })
    };
    if let Some(item) = item_of(ty, "Option") {
        let adding = adding(item, add);
        return quote!(if let ::std::option::Option::Some(child) = child { #adding });
    }
    match (item_of(ty, "Vec"), ty) {
        (Some(item), _) => list(item),
        (_, Type::Array(array)) => list(&array.elem),
        (_, Type::Tuple(tuple)) if !tuple.elems.is_empty() => {
            let items = tuple.elems.iter().enumerate().map(|(index, item)| {
                let (member, adding) = (Index::from(index), adding(item, add));
                quote!({ let (index, child) = (#index, &child.#member); #numbered #adding })
            });
            quote!(#(#items)*)
        }
        _ => {
            // An error about a field that is not a layer then points at its type.
            let child = quote_spanned!(Span::call_site().located_at(ty.span())=> child);
            quote!(children.#add(name.into(), #child);)
        }
    }
}

/// The `T` of a type that is written `Container<T>`.
fn item_of<'a>(ty: &'a Type, container: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == container)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    let GenericArgument::Type(item) = arguments.args.first()? else { return None };
    Some(item)
}
